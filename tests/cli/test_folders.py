"""Which folder `ask` uses, and what becomes of its tasks when the folder moves."""

import shutil
from pathlib import Path

import pytest

from promptfreeze_protocol.client import Client
from tests.inputs.trees import write
from tests.simulator import Simulator
from tests.support import run_cli

from .conftest import as_json, succeed


def test_earlier_tasks_do_not_decide_the_rules(
    sim: Simulator, rules: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    outer = rules.parent
    write(outer, {"repo/.git/HEAD": "", "repo/AGENTS.md": "Root rule.", "repo/api/AGENTS.md": "API rule."})
    write(outer, {"plain/AGENTS.md": "Plain rule."})
    sent = []
    for folder in ("", "plain", "repo", "repo/api"):
        monkeypatch.chdir(outer / folder)
        assert f"Workspace: {outer / folder}\n" in run_cli("ask", "Hello").stderr
        texts = ("Use tabs.", "Plain rule.", "Root rule.", "API rule.")
        sent.append([text for text in texts if text in sim.requests[-1].text])
    assert sent == [["Use tabs."], ["Plain rule."], ["Root rule."], ["Root rule.", "API rule."]]

    write(outer, {"repo/AGENTS.md": "Edited."})
    (change,) = as_json("status")["freshness"]["changes"]
    assert [item["uri"] for item in change["items"]] == [(outer / "repo/AGENTS.md").as_uri()]


@pytest.mark.parametrize("way", ["continue", "id", "name reused", "copied", "named"])
def test_a_conversation_goes_on_after_a_move(
    sim: Simulator, rules: Path, monkeypatch: pytest.MonkeyPatch, way: str
) -> None:
    task_id = as_json("ask", "One")["taskId"]
    old, new = rules.parent, rules.parent.with_name("renamed")
    monkeypatch.chdir(old.parent)
    if way in ("copied", "named"):  # As a move to another disk does.
        shutil.copytree(old, new)
        shutil.rmtree(old)
    else:
        old.rename(new)
    if way == "name reused":
        old.mkdir()
        own = as_json("ask", "-w", old, "Another")["taskId"]
    if way == "named":
        assert "--workspace" in run_cli("ask", "-t", task_id, "Two").stderr
        succeed("ask", "-t", task_id, "-w", new, "Two")
    else:
        monkeypatch.chdir(new)
        succeed("ask", *(["-c"] if way == "continue" else ["-t", task_id]), "Two")

    if way == "name reused":
        assert [task["taskId"] for task in as_json("tasks", "-w", old)["tasks"]] == [own]
    first, second = sim.requests[0], sim.requests[-1]
    assert second.extends(first) and second.usage.read > 5000
    task = as_json("status", "-w", new)
    assert (task["taskId"], task["freshness"]["status"]) == (task_id, "fresh")


async def test_a_move_keeps_the_cache_key_and_the_watch(client: Client, workspace: Path) -> None:
    old, new = workspace / "old", workspace / "new"
    write(old, {"AGENTS.md": "Use tabs."})
    route = {"provider": "openai", "model": "gpt-5.6-sol"}
    task = await client.open_task(workspace=old.as_uri(), inputs={"route": route})
    before = await client.get_prompt(task_id=task.task_id)
    old.rename(new)
    (listed,) = (await client.list_tasks(workspace=new.as_uri())).tasks
    assert before.cache_key and await client.get_prompt(task_id=listed.task_id) == before

    write(new, {"AGENTS.md": "Use spaces."})
    async for told in client.notifications():
        changes = getattr(getattr(told, "freshness", None), "changes", [])
        if any(item.uri == (new / "AGENTS.md").as_uri() for change in changes for item in change.items):
            break


async def test_a_new_folder_inherits_nothing_from_a_deleted_one(client: Client, workspace: Path) -> None:
    write(workspace, {"old/AGENTS.md": "Use tabs."})
    await client.open_task(workspace=(workspace / "old").as_uri())
    # The same inode, as a file system gives it out again, with nothing of the old folder in it.
    (workspace / "old/AGENTS.md").unlink()
    (workspace / "old").rename(workspace / "new")
    write(workspace, {"new/AGENTS.md": "Use tabs."})
    assert (await client.list_tasks(workspace=(workspace / "new").as_uri())).tasks == []


def test_an_ignore_file_that_only_this_terminal_knows_counts(
    sim: Simulator, rules: Path, tmp_path: Path
) -> None:
    write(rules.parent, {"GEMINI.md": "See @secrets.json", "secrets.json": "zebra"})
    write(tmp_path, {"xdg/git/ignore": "secrets.json"})
    succeed("tasks")  # The daemon starts without the variable.
    done = run_cli("ask", "Hello", env={"XDG_CONFIG_HOME": str(tmp_path / "xdg")})
    assert "secrets.json: is imported by GEMINI.md, but leads to a file that git ignores" in done.stderr
    assert "zebra" not in sim.requests[0].text
