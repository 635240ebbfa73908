"""Each request counts once."""

import shutil

import pytest

from tests.support.transcripts import AGENTS, SECRET, ClaudeCode, Codex, OpenCode

from .conftest import counts, everything, import_history, sent


@pytest.mark.parametrize("agent", AGENTS)
async def test_across_blocks_resumes_forks_and_imports(agent, client, home, user, workspace):
    session = agent(user, workspace, days_ago=3).turns(2)
    child = session.subagent().turns(2)
    assert (await import_history(client)).new_requests == 4

    fork = session.turns(1).fork().turns(2)
    session.turns(1)
    await import_history(client)
    again = await import_history(client)
    (task, attempts), (subagent, its_own), (forked, after_fork) = await everything(client)
    assert [counts(attempts), counts(its_own), counts(after_fork)] == [sent(session), sent(child), sent(fork)]
    assert (subagent.parent_task_id, forked.parent_task_id) == (task.task_id, None)
    assert (task.workspace, task.kind, task.closed) == (workspace.as_uri(), "observed", True)
    assert task.title.startswith(agent.agent) and task.cost.attempts == 6
    assert task.updated_at == pytest.approx(session.now, abs=0.01)
    assert not (await client.list_tasks(include_closed=False)).tasks
    [summary] = [each for each in again.agents if each.requests]
    assert (summary.agent, summary.sessions, summary.requests, summary.skipped) == (agent.agent, 2, 8, {})
    assert (again.new_requests, again.problems) == (0, [])
    stored = b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())
    assert agent.agent.encode() in stored and SECRET.encode() not in stored


@pytest.mark.parametrize("names_origin", [True, False])
async def test_a_fork_is_credited_only_with_its_own(names_origin, client, user, workspace):
    session = ClaudeCode(user, workspace, days_ago=1).turns(3)
    fork = session.fork(names_origin)
    fork.turn(missed=True)
    session.turns(1)
    await import_history(client)
    (_, attempts), (_, [own]) = await everything(client)
    assert (counts(attempts), counts([own])) == (sent(session), sent(fork))
    assert own.explanation.lost_tokens == 23_000


async def test_a_copy_counts_where_the_original_was_cleaned_up_before(client, user, workspace):
    session = ClaudeCode(user, workspace, days_ago=40).turns(2)
    fork = session.fork().turns(1)
    session.path.unlink()
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session) + sent(fork)


async def test_an_answer_that_is_read_half_written_gets_its_whole_output(client, user, workspace):
    session = ClaudeCode(user, workspace)
    session.turn(blocks=3, grows=True)
    whole = session.path.read_bytes()
    session.path.write_bytes(whole[: whole.rindex(b"\n", 0, -1) + 1])
    await import_history(client)
    [(_, [half])] = await everything(client)
    session.path.write_bytes(whole)
    session.turn(blocks=3, grows=True)
    await import_history(client)
    [(task, attempts)] = await everything(client)
    assert half.usage.output_tokens == 1 and counts(attempts) == sent(session)
    assert attempts[0].cost == pytest.approx(half.cost + 99 * 15e-6)
    assert task.cost.total == pytest.approx((await client.get_report()).cost)
    assert task.cost.total == pytest.approx(sum(each.cost for each in attempts))


async def test_opencodes_answer_counts_once_it_has_ended(client, user, workspace):
    session = OpenCode(user, workspace)
    session.turn(is_finished=False)
    other = OpenCode(user, workspace, minutes_ago=1).turns(1)
    assert (await import_history(client)).new_requests == 1
    session.finish()
    await import_history(client)
    assert [counts(attempts) for _, attempts in await everything(client)] == [sent(session), sent(other)]


async def test_opencode_takes_back_messages_and_uses_their_rows_again(client, user, workspace):
    session = OpenCode(user, workspace).turns(3)
    await import_history(client)
    session.run("DELETE FROM message WHERE rowid > 2")
    session.turns(1)
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session)


async def test_an_archived_session_is_not_another(client, user, workspace):
    session = Codex(user, workspace).turns(2)
    await import_history(client)
    (archive := user / ".codex/archived_sessions").mkdir()
    session.path = session.path.rename(archive / session.path.name)
    session.turns(1)
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session)


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_deleted_task_does_not_come_back(agent, client, user, workspace):
    session = agent(user, workspace, days_ago=1).turns(2)
    await import_history(client)
    [(task, _)] = await everything(client)
    await client.delete_task(task_id=task.task_id)
    fork = session.fork().turns(1)
    copy = user / "moved"
    for folder in (".claude", ".codex", ".local", ".cline"):
        if (user / folder).exists():
            shutil.copytree(user / folder, copy / folder)
    await client.import_history(home=str(copy))
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(fork)


async def test_history_outlives_the_agents_clean_up(client, user, workspace):
    session = ClaudeCode(user, workspace, days_ago=31).turns(2)
    await import_history(client)
    shutil.rmtree(user / ".claude")
    history = await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session) and not history.problems
