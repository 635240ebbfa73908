"""What other versions of the agents wrote, and what users name for themselves."""

import os
import shutil
from random import Random

import orjson
import pytest

from tests.support.transcripts import (
    GPT,
    SECRET,
    SONNET,
    Cline,
    ClineTask,
    Codex,
    Counts,
    OldClaudeCode,
    OpenCode,
)

from .conftest import causes, counts, everything, import_history, sent
from .test_bad_files import damaged, skipped


def write(path, content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(orjson.dumps(content))


def as_files(session: OpenCode) -> None:
    storage = session.path.with_name("storage")
    [(began,)] = session.run("SELECT time_created FROM session WHERE id = ?", session.id)
    facts = {"directory": str(session.project), "title": SECRET, "time": {"created": began}}
    write(storage / f"session/project/{session.id}.json", facts)
    for row, data in session.run("SELECT rowid, data FROM message WHERE session_id = ?", session.id):
        write(storage / f"message/{session.id}/msg_{row:04}.json", orjson.loads(data))


def as_version_2(session: OpenCode) -> None:
    """As its own migration does, which moves each answer's end."""
    session.run("CREATE TABLE IF NOT EXISTS session_v2 AS SELECT * FROM session")
    session.run("CREATE TABLE IF NOT EXISTS session_message (id PRIMARY KEY, session_id, type, data)")
    for message_id, session_id, data in session.run("SELECT * FROM message"):
        old = orjson.loads(data)
        new = {"time": old["time"] | {"completed": old["time"]["created"] + 99_000}, "content": [SECRET]}
        kind = "compaction" if old.get("summary") is True else old["role"]
        if kind == "assistant":
            new["model"] = {"providerID": old["providerID"], "id": old["modelID"]}
            new["tokens"] = {name: count for name, count in old["tokens"].items() if name != "total"}
        row = message_id, session_id, kind, orjson.dumps(new).decode()
        session.run("INSERT OR IGNORE INTO session_message VALUES (?, ?, ?, ?)", *row)


async def test_opencodes_three_stores_hold_one_history(client, home, user, workspace):
    session = OpenCode(user, workspace, days_ago=2).turns(2)
    as_files(session)
    as_files(fork := session.fork().turns(1))
    database = session.path.rename(user / "aside")
    assert (await import_history(client)).new_requests == 3
    database.rename(session.path)
    as_version_2(session.turns(1))
    assert (await import_history(client)).new_requests == 1

    [(last,)] = session.run("SELECT max(rowid) FROM message")
    session.turn(after=600)
    session.compact()
    session.sent.pop()
    as_version_2(session.turns(1))
    session.run("DELETE FROM message WHERE rowid > ?", last)
    await import_history(client)
    session.run("DROP TABLE message")
    history = await import_history(client)
    (task, attempts), (_, after_fork) = await everything(client)
    assert [counts(attempts), counts(after_fork)] == [sent(session), sent(fork)]
    assert task.workspace == workspace.as_uri() and not skipped(history) and not history.problems
    assert not any(SECRET.encode() in each.read_bytes() for each in home.state_dir.glob("*.db*"))


@pytest.mark.parametrize("agent", [OpenCode, Cline])
async def test_zeros_that_may_be_hidden_counts_are_not_stated_as_fact(client, user, workspace, agent):
    session = agent(user, workspace, days_ago=2)
    for size in (20_000, 21_000):
        session.now += 5
        session.sent.append(Counts(size, 0, 0, 100))
        session.write_turn(session.sent[-1])
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert ["unless a proxy hid the counts" in each.explanation.summary for each in attempts] == [True, True]


async def test_opencodes_version_2_alone(client, user, workspace):
    session = OpenCode(user, workspace, days_ago=2).turns(2)
    session.turn(after=600)
    session.compact()
    as_version_2(session.turns(1))
    session.run("DROP TABLE message")
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert causes(attempts) == ["cold_start", "hit", "expired", "compacted"]


async def test_opencodes_unknown_tables_are_named(client, user, workspace):
    OpenCode(user, workspace).turns(1).run("ALTER TABLE message RENAME TO message_v9")
    [problem] = (await import_history(client)).problems
    assert "opencode.db: its tables are of an unknown version" in problem


@pytest.mark.parametrize(("total", "output"), [(None, 900), (1900, 900), (2700, 1700)])
async def test_opencodes_reasoning_counts_once(total, output, client, user, workspace):
    session = OpenCode(user, workspace, days_ago=1)
    tokens = {"input": 1000, "output": 900, "reasoning": 800, "total": total}
    answer = {"role": "assistant", "providerID": "openai", "modelID": GPT, "tokens": tokens}
    session.add(answer | {"time": {"created": session.ms(), "completed": session.ms(2)}})
    await import_history(client)
    [(_, [attempt])] = await everything(client)
    assert attempt.usage.output_tokens == output


async def test_a_name_of_the_users_own_loses_no_request(client, home, user, workspace):
    session = OpenCode(user, workspace, days_ago=2)
    session.turn(agent="Planner (deep)")
    session.turn(agent=f"\u200b计划 {SECRET}", providerID="公司")
    other = Codex(user, workspace, {"model_provider": "büro"}, days_ago=1)
    other.turn(model=f"{GPT}(high)")
    history = await import_history(client)
    assert [counts(attempts) for _, attempts in await everything(client)] == [sent(session), sent(other)]
    assert not skipped(history)
    assert not any(SECRET.encode() in each.read_bytes() for each in home.state_dir.glob("*.db*"))


async def test_old_claude_code_on_another_makers_model_has_no_false_expiry(client, user, workspace):
    session = OldClaudeCode(user, workspace, days_ago=1)
    session.model = "deepseek-chat"
    for _ in range(2):
        session.now += 400
        session.write_turn(Counts(9000, 0, 0, 5))
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert causes(attempts) == ["cold_start", "unknown"] and attempts[0].route.startswith("deepseek")


async def test_an_old_subagents_copy_of_its_parent_is_the_parents(client, user, workspace):
    session = OldClaudeCode(user, workspace, days_ago=1).turns(2)
    child = session.subagent()
    child.append(*(each | {"isSidechain": True, "requestId": "req_new"} for each in session.records()))
    child.turns(1)
    session.turns(1)
    await import_history(client)
    assert [counts(attempts) for _, attempts in await everything(client)] == [sent(session), sent(child)]


@pytest.mark.parametrize(
    "editor",
    [".config/Code", "Library/Application Support/Cursor", "AppData/Roaming/Code", ".vscode-server/data"],
)
async def test_clines_task_folders(editor, client, home, user, workspace):
    task = ClineTask(user, workspace, editor, days_ago=1).turns(2)
    task.turn(after=600)
    task.say("api_req_started", {"request": "It has no answer yet."})
    assert (await import_history(client)).new_requests == 3
    task.size, task.cached = 12_000, 10_000
    task.turn(conversationHistoryDeletedRange=[2, 5])
    task.say("deleted_api_reqs", {"tokensIn": 5, "cost": 1})
    history = await import_history(client)
    [(found, attempts)] = await everything(client)
    assert counts(attempts) == sent(task) and found.workspace == workspace.as_uri()
    assert causes(attempts) == ["cold_start", "hit", "expired", "compacted"]
    assert attempts[0].cost == pytest.approx(3 * 3e-6 + 21_000 * 3.75e-6 + 100 * 15e-6)
    assert skipped(history) == {"Cline": {"with only a sum of several requests": 1}}
    assert not any(SECRET.encode() in each.read_bytes() for each in home.state_dir.glob("*.db*"))


@pytest.mark.parametrize(
    ("provider", "call", "prompt", "cause", "cost"),
    [
        ("openai", {"tokensIn": 22_003, "cacheReads": 22_000, "cacheWrites": 0}, 22_003, "hit", 0.008124),
        ("openrouter", {"tokensIn": 3, "cacheReads": 22_000, "cacheWrites": 0}, 22_003, "hit", 0.5),
        (
            "openrouter",
            {"tokensIn": 22_003, "cacheReads": 0, "cacheWrites": 0},
            22_003,
            "usage_unavailable",
            0.5,
        ),
    ],
)
async def test_clines_providers_count_in_their_own_ways(
    provider, call, prompt, cause, cost, client, user, workspace
):
    task = ClineTask(user, user / "elsewhere", days_ago=1)
    switch = {"ts": 0, "model_id": SONNET, "model_provider_id": provider}
    write(task.path.with_name("task_metadata.json"), {"model_usage": [switch]})
    write(
        task.storage / "state/taskHistory.json", [{"id": task.id, "cwdOnTaskInitialization": str(workspace)}]
    )
    for _ in range(2):
        task.turn(call=call | {"tokensOut": 101}, modelInfo=None)
    await import_history(client)
    [(found, [_, attempt])] = await everything(client)
    assert (attempt.usage.prompt_tokens, *causes([attempt]), attempt.model) == (prompt, cause, SONNET)
    assert attempt.cost == pytest.approx(cost) and found.workspace == workspace.as_uri()


async def test_a_task_that_cline_4_resumes_is_not_summed_again(client, user, workspace):
    task = ClineTask(user, workspace, days_ago=1).turns(2)
    session = Cline(user, workspace, days_ago=0.5)
    shutil.move(session.path.parent, folder := session.path.parent.with_name(task.id))
    (folder / f"{session.id}.json").rename(folder / f"{task.id}.json")
    session.path, session.size = folder / f"{task.id}.messages.json", task.size
    sums = {"inputTokens": 43_006, "outputTokens": 201, "cacheReadTokens": 21_000, "cacheWriteTokens": 22_000}
    answer = {"id": "a", "role": "assistant", "ts": int(session.now * 1000), "metrics": sums}
    session.messages.append(answer | {"modelInfo": {"id": SONNET, "provider": "unknown"}})
    session.turns(1)
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(task) + sent(session)


async def test_what_cline_sent_through_claude_code_is_left_to_that_transcript(client, user, workspace):
    task = ClineTask(user, workspace)
    task.provider = "claude-code"
    task.turns(2)
    history = await import_history(client)
    assert (history.new_requests, skipped(history)) == (
        0,
        {"Cline": {"left to Claude Code's own transcript": 2}},
    )


@pytest.mark.parametrize("saved_before", [True, False])
async def test_opencodes_long_ttl_is_known_from_its_config(saved_before, client, user, workspace):
    earlier = OpenCode(user, workspace, days_ago=3).turns(1)
    earlier.turn(after=600)
    session = OpenCode(user, workspace, days_ago=1).turns(1)
    saved_at = session.now - 60 if saved_before else session.now + 9000
    session.now += 600
    session.turns(1).turn(after=4000)
    models = {SONNET: {"options": {"cacheControl": {"type": "ephemeral", "ttl": "1h"}}}}
    write(config := user / ".config/opencode/opencode.jsonc", {"provider": {"anthropic": {"models": models}}})
    config.write_text(f"// Mine.\n{config.read_text()}")
    os.utime(config, (saved_at, saved_at))
    await import_history(client)
    (_, short), (task, long) = await everything(client)
    assert (causes(short), causes(long)) == (["cold_start", "expired"], ["cold_start", "hit", "expired"])
    written = [each.usage.long_written_tokens for each in short + long]
    assert written == [None, None, 21_000 if saved_before else None, 1000, 23_000]
    assert long[-1].cost == pytest.approx(3 * 3e-6 + 23_000 * 6e-6 + 102 * 15e-6)
    assert task.health.warm_until == pytest.approx(session.now + 3600, abs=0.01)


async def test_a_copy_of_an_old_answer_is_not_the_last_turn(client, user, workspace):
    session = OldClaudeCode(user, workspace, days_ago=1).turns(2)
    copies = session.records()
    session.turn(after=290)
    session.turn(after=290)
    session.append(*copies)
    session.turn(missed=True)
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session)
    assert (causes(attempts)[-1], attempts[-1].explanation.lost_tokens) == ("unknown", 24_000)


async def test_files_past_the_tenth_that_cannot_be_read_are_counted(client, user):
    for number in range(13):
        write(user / f".local/share/opencode/opencode-{number}.db", ["It is no database."] * 20)
    problems = (await import_history(client)).problems
    assert (len(problems), problems[-1]) == (11, "And 3 more cannot be read.")


async def test_damage_to_clines_tasks_stops_nothing(client, home, user, workspace):
    random = Random(3)
    for _ in range(40):
        task = ClineTask(user, workspace, days_ago=1).turns(4)
        for message in task.messages[1:]:
            message["text"] = orjson.dumps(damaged(orjson.loads(message["text"]), random)).decode()
        write(task.path, [damaged(each, random) for each in task.messages])
    history = await import_history(client)
    assert not history.problems and skipped(history) and 50 < history.new_requests < 160
    assert not any(SECRET.encode() in each.read_bytes() for each in home.state_dir.glob("*.db*"))
