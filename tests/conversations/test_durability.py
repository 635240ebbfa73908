"""A daemon in a process of its own: killed, out of disk, and watched for what it writes down."""

import os
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest

from tests.simulator import ANTHROPIC, APIS, Gate, HttpError, Reasoning, Reply, ToolCall, rate_limit
from tests.support import kill_daemon, write_config
from tests.support.conversations import KERNEL, READ, Chat, refusal, route

from .kills import kill_repeatedly


@pytest.fixture
def daemon():
    """The first client starts a real one."""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
async def test_kills_at_random_moments_lose_nothing(home, workspace):
    assert await kill_repeatedly(home, workspace, kills=5, seed=0) > 5


async def test_a_kill_leaves_a_request_its_bytes_and_fails_a_begun_answer(
    client, sim, workspace, home, connect
):
    waiting = [await Chat.open(client, sim, workspace, api) for api in APIS]
    begun, running, sent = await Chat.open(client, sim, workspace, ANTHROPIC), [], []
    for chat in waiting:
        await chat.turn("Read.", Reply(Reasoning("Hm."), ToolCall("read", id="call_a")))
        await chat.give_results("call_a", runtimeControl="It is late.")
        running.append(await chat.held(Gate("request")))
        sent.append((chat.last.raw, (await chat.thread()).open_request_id))
        await chat.update(kernel="Another kernel.", tools=[], route=route(sim, ANTHROPIC, "claude-opus-5"))
        await chat.refresh()
    await begun.say()
    running.append(await begun.held(Gate()))
    cut = sim.requests[-1]

    kill_daemon(home)
    assert {(await refusal(call)).reason for call in running} == {"daemon_unavailable"}
    client = await connect()
    for chat, (body, request_id) in zip(waiting, sent, strict=True):
        chat = replace(chat, client=client)
        assert (await chat.prepare()).request_id == request_id
        await chat.generate()
        assert chat.last.raw == body
    begun = replace(begun, client=client)
    assert (await begun.thread()).messages[-1].status == "failed"
    assert (await begun.generate()).status == "completed" and begun.last.blocks == cut.blocks


@contextmanager
def full_disk(client):
    """No file of the daemon can be written to past its first byte."""
    process = psutil.Process(client.server.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")
async def test_a_full_disk_refuses_before_sending_and_the_thread_goes_on(claude, workspace):
    await claude.turn()
    await claude.say("Stored.")
    first, before = claude.last, await claude.thread()
    (workspace / "AGENTS.md").write_text("Be brief.")
    with full_disk(claude.client):
        for call in (claude.generate(), claude.prepare(), claude.say("Lost."), claude.refresh()):
            error = await refusal(call)
            assert error.reason == "storage_failed" and "free space" in error.message
        assert await claude.thread() == before and len(claude.sim.requests) == 1
    await claude.generate()
    assert claude.last.extends(first) and "Lost." not in claude.last.text

    for moment in ("request", "content"):
        await claude.say()
        running = await claude.held(gate := Gate(moment))
        with full_disk(claude.client):
            gate.release()
            error = await refusal(running)
        assert (error.reason, error.details) == ("storage_failed", {"sent": True})
        unkept = claude.last
        assert (await claude.generate()).status == "completed" and claude.last.blocks == unkept.blocks


async def test_no_text_reaches_a_log_manifest_or_report_and_no_key_the_disk(home, workspace, sim, connect):
    write_config(home, 'log_level = "debug"')
    (workspace / "db").mkdir()
    (workspace / "db/AGENTS.md").write_text("PLANTED nested rule")
    client, key, shown = await connect(), "sk-PLANTEDKEY", []
    echo = HttpError(401, f"Incorrect key {key} for PLANTED prompt")
    for api in APIS:
        (workspace / "AGENTS.md").write_text("PLANTED rule")
        tool = READ | {"description": "PLANTED tool"}
        chat = await Chat.open(client, sim, workspace, api, kernel=f"{KERNEL} PLANTED", tools=[tool])
        await chat.say("PLANTED message", runtimeControl="PLANTED control", touchedPaths=["db/a"])
        reply = Reply(Reasoning("PLANTED"), "PLANTED answer", ToolCall("read", {"path": "PLANTED"}, "call_a"))
        answer = await chat.generate(rate_limit(0.001), reply, apiKey=key, commandId="g")
        await chat.give_results("call_a", content="PLANTED result")
        quote = {"sourceMessageId": answer.id, "anchor": {"exact": "PLANTED"}, "comment": "PLANTED comment"}
        await chat.say(quotes=[quote])
        assert key not in (await refusal(chat.generate(echo, apiKey=key))).message
        for bad in ({"apiKey": f"{key}\nx"}, {"apiKey": [key]}, {"apiKey": key, "PLANTED": 1}):
            assert key not in (await refusal(chat.generate(**bad))).message

        # The host's own key, which the daemon cannot recognise.
        error = {"status": 401, "headers": {"x-api-key": key}, "body": echo.message}
        await chat.settle(await chat.prepare(), error=error, commandId="s")
        for strategy in ("append", "rebuild"):
            (workspace / "AGENTS.md").write_text(f"PLANTED {strategy}")
            await chat.refresh(strategy)
            await chat.say()
            shown.append((await chat.prepare()).manifest)
            await chat.generate(apiKey=key)
        assert chat.last.key == key and chat.last.text.count("PLANTED") >= 10
        task = await chat.task()
        shown += [task.health, task.freshness, await client.list_attempts(task_id=chat.task_id)]
    shown += [await client.get_report(), await client.daemon_status()]
    assert not [value for value in shown if "PLANTED" in value.model_dump_json()]

    kill_daemon(home)
    written = {path: path.read_bytes() for path in home.config_path.parent.rglob("*") if path.is_file()}
    assert b"DEBUG" in written[home.log_path]
    assert not [path for path, data in written.items() if key.encode() in data]
    with_text = {path.name for path, data in written.items() if b"PLANTED" in data}
    assert "context.json" in with_text and with_text <= {
        "context.json",
        "promptfreeze.db",
        "promptfreeze.db-wal",
    }
