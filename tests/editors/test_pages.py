"""What the editors' own plugins need of the daemon: pages, subfolders, reopening and a diff that follows."""

import re
from collections.abc import AsyncIterator
from pathlib import Path

import orjson
import pytest

from promptfreeze.adapters.config_file import parse_config
from promptfreeze.core.wording import dollars
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.tasks import TaskUpdated
from tests.editors.story import write_rule
from tests.support import run_cli, wait_for
from tests.support.costs import Rig, running_rig


@pytest.fixture
async def rig(home: Home, workspace: Path) -> AsyncIterator[Rig]:
    async with running_rig(home, workspace) as rig:
        yield rig


@pytest.fixture
async def editor(rig: Rig, home: Home, workspace: Path) -> AsyncIterator[Client]:
    async with await Client.connect([workspace], home, start=False) as client:
        yield client


async def test_a_timeline_gives_each_miss_its_cause_price_remedy_and_file(rig: Rig, workspace: Path) -> None:
    task = await rig.open()
    assert not (await rig.client.get_timeline(task_id=task.task_id)).sections
    for _ in range(4):
        await rig.say(task, 10)
    write_rule(workspace, "A new rule.")
    await rig.client.refresh_prompt(task_id=task.task_id)
    await rig.say(task, 10)

    page = await rig.client.get_timeline(task_id=task.task_id)
    missed = (await rig.client.list_attempts(task_id=task.task_id)).attempts[-1]
    chart, (miss, hits, first), table = (
        page.sections[0].chart,
        page.sections[1].entries,
        page.sections[2].table,
    )
    assert [entry.severity for entry in (miss, hits, first)] == ["warning", "ok", "info"]
    assert hits.label.startswith("#2 to #4") and hits.text == "3 requests hit the cache."
    assert miss.text.startswith(missed.explanation.summary) and "refresh --append" in miss.remedy
    assert (
        miss.figure == f"{dollars(missed.cost)}, of which {dollars(missed.explanation.lost_cost)} avoidable"
    )
    assert [link.uri for link in miss.links] == [(workspace / "AGENTS.md").as_uri()]
    assert [bar.entry for bar in chart.bars] == [first.id, hits.id, hits.id, hits.id, miss.id]
    shares = {part.shade: part.share for part in chart.bars[-1].parts}
    assert sum(shares.values()) == pytest.approx(1, abs=1e-3)
    assert shares["lost"] == pytest.approx(
        missed.explanation.lost_tokens / missed.usage.prompt_tokens, abs=1e-3
    )
    assert [row.cells[0] for row in table.rows] == list("54321")

    report, page = await rig.client.get_report(), await rig.client.get_report_page()
    days, fixes, tasks = page.sections[:3]
    assert page.headline == report.headline and days.chart.top == dollars(report.cost)
    assert [(entry.figure, entry.remedy, entry.task_id) for entry in fixes.entries] == [
        (f"{dollars(report.avoidable)} avoidable", miss.remedy, task.task_id)
    ]
    assert [row.task_id for row in tasks.table.rows] == [task.task_id]

    (workspace / "AGENTS.md").unlink()
    latest = await rig.client.get_timeline(task_id=task.task_id, limit=2)
    assert not latest.sections[1].entries[0].links and latest.notes == ["These are the latest 2 requests."]


async def test_tasks_in_subfolders_are_listed_and_followed(
    home: Home, editor: Client, workspace: Path
) -> None:
    early, late, beside = workspace / "a" / "b", workspace / "c", workspace.with_name(f"{workspace.name}-2")
    ids = {}

    async def open_in(folder: Path) -> None:
        folder.mkdir(parents=True)
        async with await Client.connect(home=home, start=False) as agent:
            ids[folder] = (await agent.open_task(workspace=folder.as_uri())).task_id

    await open_in(early)
    await open_in(beside)
    assert not (await editor.list_tasks(workspace=workspace.as_uri())).tasks
    listed = await editor.list_tasks(workspace=workspace.as_uri(), follow=True, subfolders=True)
    assert [task.task_id for task in listed.tasks] == [ids[early]]
    await open_in(late)
    for folder in (early, late):
        write_rule(folder, "A rule.")
        update = await wait_for(editor, TaskUpdated, lambda update: update.task.freshness.status == "stale")
        assert update.task_id == ids[folder]
    watched = {each.workspace for each in (await editor.daemon_status()).workspaces}
    assert watched == {folder.as_uri() for folder in (workspace, early, late)}


async def test_a_follower_hears_of_a_second_edit_and_of_a_reopened_task(
    rig: Rig, editor: Client, workspace: Path
) -> None:
    task_id = (await rig.open()).task_id
    await editor.list_tasks(follow=True)
    for text in ("A first edit.", "A second, longer edit."):
        write_rule(workspace, text)
        await wait_for(editor, TaskUpdated, lambda update: update.task.freshness.status == "stale")
    assert "reopen" in (await editor.close_task(task_id=task_id)).actions
    await wait_for(editor, TaskUpdated, lambda update: update.task.closed)
    assert "close" in (await editor.reopen_task(task_id=task_id)).actions
    write_rule(workspace, "A third.")
    await wait_for(editor, TaskUpdated, lambda update: not update.task.closed)


def test_the_starter_config_needs_no_daemon_and_its_examples_work(home: Home, workspace: Path) -> None:
    paths = orjson.loads(run_cli("daemon", "paths", "--start-config", "--json", cwd=workspace).stdout)
    assert (paths["config"], paths["log"]) == (home.config_file, str(home.log_path))
    text = home.config_path.read_text()
    assert parse_config(text) == parse_config("")
    assert parse_config(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text)).keep_warm.pings
    home.config_path.write_text("# mine")
    run_cli("daemon", "paths", "--start-config", cwd=workspace)
    assert home.config_path.read_text() == "# mine" and not home.log_path.exists()
