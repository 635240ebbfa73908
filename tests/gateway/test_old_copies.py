"""An agent that sends what is no longer on disk, though the gateway may never have seen it there."""

import asyncio
import random
from pathlib import Path

import pytest

from promptfreeze.core.inputs.sources import Source
from promptfreeze.core.observed.matching import file_hash
from promptfreeze.observe.sent_files import SentFileFinder
from promptfreeze_protocol.models.tasks import Task
from tests.inputs.trees import scan, skill, write
from tests.simulator import text_of
from tests.support import run_cli
from tests.support.gateway import Agent, recorded

CLAUDE = {"user-agent": "claude-cli/2", "x-claude-code-session-id": "s1"}
RULES = "# Style\n\nRun the linter first.\nName things plainly.\nKeep functions short.\nExplain each choice."
BODY = "You check migrations.\nName every lock that one takes."


def changed(task: Task) -> list[tuple[str, str]]:
    return [(item.name, item.change) for change in task.freshness.changes for item in change.items]


def verdicts(workspace: Path, tree: dict[str, str], sent: str) -> dict[str, str]:
    sources: tuple[Source, ...] = scan(workspace, tree).sources
    finder = SentFileFinder(workspace)
    finder.look_at_disk()
    current = set(map(file_hash, sources))
    found = finder.within(f"You are an agent. Be brief.\n\n{sent}\n\nToday is Monday.")
    return {file.path: "current" if file.hash in current else "old" for file in found}


@pytest.mark.parametrize("seed", range(20))
def test_any_small_edit_shows_an_old_copy(workspace: Path, seed: int) -> None:
    chance = random.Random(seed)
    old = [f"Rule {number} is about topic {chance.random()}." for number in range(chance.randint(5, 40))]
    new, at = list(old), chance.randrange(1, len(old) - 1)
    edits = [[], [old[at], "A new line."], ["Another wording."], [old[at].replace("about", "on")]]
    new[at : at + 1] = edits[seed % 4]
    joiner = chance.choice(["\n", "\n\n", " "])
    tree = {"AGENTS.md": joiner.join(new)}
    assert verdicts(workspace, tree, joiner.join(old)) == {"AGENTS.md": "old"}
    assert verdicts(workspace, tree, joiner.join(new)) == {"AGENTS.md": "current"}


LONG = "\n".join(f"Rule {number} is one of many." for number in range(1500))


@pytest.mark.parametrize(
    ("tree", "sent", "expected"),
    [
        ({"AGENTS.md": RULES + "\nOne more."}, RULES, "old"),
        ({"AGENTS.md": "All of it is new."}, "Contents of {workspace}/AGENTS.md (project):\n\nOld.", "old"),
        ({"AGENTS.md": RULES.replace("first.", "first.\n<!-- Why. -->")}, RULES, "current"),
        ({"AGENTS.md": f"---\ntitle: Style\n---\n{RULES}"}, RULES, "current"),
        (
            {"AGENTS.md": RULES.replace("first.", "first.\n@a.md")},
            RULES.replace("first.", "first.\nA"),
            "current",
        ),
        ({"AGENTS.md": LONG}, LONG[:32_768], "current"),
        ({"AGENTS.md": RULES, "GEMINI.md": RULES + "\nFor Gemini."}, RULES, "current"),
        ({"AGENTS.md": "Be brief.\nUse tabs."}, "", None),
        ({"AGENTS.md": RULES}, "Name things plainly.", None),
    ],
    ids=["appended", "rewritten", "comment", "front matter", "import", "cut", "twin", "by chance", "quoted"],
)
def test_what_agents_change_is_no_old_copy(workspace, tree, sent, expected) -> None:
    found = verdicts(workspace, tree, sent.format(workspace=workspace))
    assert found == ({"AGENTS.md": expected} if expected else {})


async def test_stale_from_the_start_with_a_diff_until_the_session_ends(gateway, client, workspace, home):
    write(workspace, {"AGENTS.md": RULES})
    agent = Agent(gateway.url, CLAUDE, system=f"{text_of(5000)}\n{RULES.replace('plainly', 'like zebras')}")
    await agent.say("One")
    [(task, _)] = await recorded(client, 1)
    assert changed(task) == [("AGENTS.md", "changed")] and "diff" in task.actions
    done = await asyncio.to_thread(run_cli, "diff", cwd=workspace)
    assert done.returncode == 1
    assert [line for line in done.stdout.splitlines()[2:] if line[0] in "+-"] == [
        "-(a line that is no longer in the file; its text was not kept)",
        "+Name things plainly.",
    ]

    write(workspace, {"AGENTS.md": RULES.replace("plainly", "like zebras")})
    assert changed(await client.get_task(task_id=task.task_id)) == []
    await agent.say("Two")
    await recorded(client, 2)
    write(workspace, {"AGENTS.md": RULES})
    assert "-Name things like zebras.\n" in (await client.preview_refresh(task_id=task.task_id)).diff

    await gateway.stop()
    ended = await client.get_task(task_id=task.task_id)
    assert (ended.freshness.ended, changed(ended), ended.view.status) == (True, [], "Ended")
    assert not any(b"zebra" in path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())


async def test_a_subagent_that_runs_an_old_body(gateway, client, workspace):
    path = ".claude/agents/locks.md"
    write(workspace, {path: skill("locks", "Checks migrations.", BODY)})

    async def run(number: int, body: str) -> list[Task]:
        await Agent(gateway.url, CLAUDE | {"x-claude-code-agent-id": str(number)}, system=body).say("Go")
        return [task for task, _ in await recorded(client, number + 1)]

    await Agent(gateway.url, CLAUDE, system="Subagents: Checks migrations.").say("Hi")
    parent, _ = await run(1, BODY)
    write(workspace, {path: skill("locks", "Checks migrations.", f"{BODY}\nRefuse a table rewrite.")})
    assert changed(await client.get_task(task_id=parent.task_id)) == []
    assert list(map(changed, await run(2, BODY))) == [[(path, "changed")], [], [(path, "changed")]]
    assert "+Refuse a table rewrite." in (await client.preview_refresh(task_id=parent.task_id)).diff
    assert changed((await run(3, f"{BODY}\nRefuse a table rewrite."))[0]) == []


async def test_a_skill_is_stale_only_if_it_is_used_after_its_edit(gateway, client, workspace):
    path = ".claude/skills/a/SKILL.md"
    write(workspace, {path: skill("a", body=BODY)})
    agent = Agent(gateway.url, CLAUDE)
    await agent.say(BODY)
    await recorded(client, 1)
    write(workspace, {path: skill("a", body="Quite other steps.")})
    await agent.say("Go on")
    assert changed((await recorded(client, 2))[0][0]) == []
    await agent.say(BODY)
    assert changed((await recorded(client, 3))[0][0]) == [(path, "changed")]


async def test_a_new_file_where_the_agent_looks(gateway, client, workspace):
    write(
        workspace, {".claude/agents/a.md": skill("a", "Reviews code."), ".claude/agents/off.md": skill("off")}
    )
    agent = Agent(gateway.url, CLAUDE, system="Reviews code.")
    await agent.say("One")
    [(task, _)] = await recorded(client, 1)
    new = {".claude/agents/b.md": skill("b", "Writes tests."), "CLAUDE.md": RULES, "GEMINI.md": "Not for it."}
    write(workspace, new)
    added = changed(await client.get_task(task_id=task.task_id))
    assert added == [("CLAUDE.md", "added"), (".claude/agents/b.md", "added")]
    await agent.say(f"{RULES}\nWrites tests.")
    assert changed((await recorded(client, 2))[0][0]) == []
