"""The daemon's wall clock jumps, as after a dead battery or a time server's correction."""

import pytest

from promptfreeze_protocol import launcher
from tests.simulator import ANTHROPIC, Gate
from tests.support import start_daemon
from tests.support.conversations import Chat
from tests.support.tasks import becomes, write

YEAR = 365 * 86_400


@pytest.fixture
def jump(home, tmp_path):
    """Starts a daemon whose clock is off by the seconds last given."""
    offset = tmp_path / "offset"

    def jump(seconds):
        write(tmp_path, "next", str(seconds)).replace(offset)

    jump(0)
    prelude = "import pathlib, time; now = time.time\n"
    prelude += f"time.time = lambda: now() + int(pathlib.Path({str(offset)!r}).read_text())"
    assert start_daemon(home, prelude) == launcher.READY
    return jump


@pytest.mark.parametrize("seconds", [YEAR, -YEAR])
async def test_work_in_progress_goes_on_and_no_figure_turns_negative(jump, connect, sim, workspace, seconds):
    write(workspace, "AGENTS.md", "One.")
    client = await connect()
    chat = await Chat.open(client, sim, workspace, ANTHROPIC)
    await chat.turn()
    first = chat.last
    await chat.say()
    running = await chat.held(gate := Gate("request"))
    jump(seconds)
    gate.release()
    assert (await running).status == "completed"
    await chat.turn()
    assert chat.last.extends(first)

    attempts = (await client.list_attempts(task_id=chat.task_id)).attempts
    assert abs(attempts[2].started_at - attempts[0].started_at - seconds) < 86_400
    assert [each.explanation.reason for each in attempts] == ["cold_start", "hit", "hit"]
    assert all((each.explanation.idle_seconds or 0) >= 0 for each in attempts)
    assert all(0 <= (each.first_token_ms or 0) < 86_400_000 for each in attempts)
    assert (await client.get_report()).attempts == 3
    write(workspace, "AGENTS.md", "Two.")
    await becomes(client, "stale")


@pytest.mark.parametrize("seconds", [YEAR, -YEAR])
async def test_warmth_is_not_promised_across_a_jump(jump, connect, sim, workspace, seconds):
    client = await connect()
    chat = await Chat.open(client, sim, workspace, ANTHROPIC)
    await chat.turn()
    assert not (await client.preview_refresh(task_id=chat.task_id)).cache_expired
    jump(seconds)
    sim.advance(301)
    assert (await client.preview_refresh(task_id=chat.task_id)).cache_expired
    await chat.turn()
    missed = (await client.list_attempts(task_id=chat.task_id)).attempts[-1]
    assert missed.explanation.reason == "expired" and missed.explanation.warmth != "warm"
    assert abs((await chat.task()).health.warm_until - missed.started_at - 300) < 1
