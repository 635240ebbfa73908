"""From an agent's traffic to tasks, explanations and freshness, through the real processes."""

import asyncio
import gzip

import brotli
import orjson
import pytest

from promptfreeze.gateway.analysis.bodies import zstd
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.tasks import FreshnessChanged
from tests.simulator import Gate, Reply, ToolCall, rate_limit, text_of
from tests.support import kill_daemon, run_cli, wait_for
from tests.support.gateway import KEY, MODEL, TOOLS, Agent, post, reasons, recorded

OPENCODE = {"user-agent": "opencode/1", "x-opencode-session-id": "ses_1"}
CLAUDE = {"user-agent": "claude-cli/2", "x-claude-code-session-id": "s1"}
RULE = "Indent with tabs.\nNever push to main.\n"


async def test_a_conversation_is_a_priced_task_and_no_text_or_key_reaches_disk(
    gateway, sim, client, home, workspace
):
    agent = Agent(gateway.url, OPENCODE, system=f"zebrasystem {text_of(5000)}")
    sim.enqueue("zebraanswer")
    for text in ("zebraquestion", "Two", "Three"):
        await agent.say(text)
    [(task, attempts)] = await recorded(client, 3)

    assert (task.kind, task.health.status, task.freshness.status) == ("observed", "healthy", "fresh")
    assert reasons(attempts) == ["cold_start", "hit", "hit"] and attempts[0].first_token_ms
    assert task.cost.total == pytest.approx(sim.bill.total_cost) and "refresh" not in task.actions
    with pytest.raises(Refusal, match="agent owns its prompt"):
        await client.refresh_prompt(task_id=task.task_id)
    said = await gateway.stop()
    assert "3 requests, $0.02, 67% read from the cache" in said and f"--task {task.task_id}" in said
    for command in ("explain", "report", "status"):
        result = await asyncio.to_thread(run_cli, command, cwd=workspace)
        assert result.returncode == 0 and "$0.0" in result.stdout, result
    written = b"".join(path.read_bytes() for path in home.state_dir.parents[1].rglob("*") if path.is_file())
    assert task.task_id.encode() in written
    assert not any(secret.encode() in written for secret in ("zebra", KEY, "ses_1"))
    assert not list(workspace.iterdir())


async def test_a_rule_edit_is_stale_until_it_is_sent_and_then_named(gateway, client, workspace):
    rules = workspace / "AGENTS.md"
    rules.write_bytes(RULE.replace("\n", "\r\n").encode())
    (workspace / "GEMINI.md").write_text("A file that this agent never sends.")
    agent = Agent(gateway.url, OPENCODE, system=text_of(5000) + RULE)
    await agent.say("One")
    await recorded(client, 1)

    (workspace / "GEMINI.md").write_text("Its change concerns nobody.")
    rules.write_text("Indent with tabs.\n")
    [change] = (await wait_for(client, FreshnessChanged)).freshness.changes
    assert (change.kind, [item.uri for item in change.items]) == ("rules", [rules.as_uri()])
    await agent.say("The old text, of which the new is a part, goes out again")
    assert (await recorded(client, 2))[0][0].freshness.status == "stale"

    agent.system = text_of(5000) + rules.read_text()
    await agent.say("Three")
    [(task, attempts)] = await recorded(client, 3)
    why = attempts[2].explanation
    assert (task.freshness.status, why.reason, why.sources) == ("fresh", "system_changed", ["AGENTS.md"])
    assert why.lost_cost and "mostly because the system prompt changed" in await gateway.stop()


async def test_a_skill_is_followed_by_its_listing_even_if_escaped(gateway, client, workspace):
    skill = workspace / ".claude/skills/release/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: release\ndescription: Tag <version> & publish it\n---\nThe steps.\n")
    await Agent(gateway.url, CLAUDE, system="- release: Tag &lt;version&gt; &amp; publish it").say("Hi")
    [(task, _)] = await recorded(client, 1)
    for old, new, status in [("steps", "new steps", "fresh"), ("publish", "upload", "stale")]:
        skill.write_text(skill.read_text().replace(old, new))
        assert (await client.get_task(task_id=task.task_id)).freshness.status == status


@pytest.mark.parametrize("headers", [CLAUDE, {}], ids=["with ids", "without"])
async def test_a_conversation_outlives_the_gateway_and_the_daemon(
    headers, start, sim, connect, home, workspace
):
    (workspace / "AGENTS.md").write_text(RULE)
    gateway = await start(sim.url)
    agent = Agent(gateway.url, headers, system=text_of(5000) + RULE)
    await agent.say("One")
    await gateway.stop()
    kill_daemon(home)
    (workspace / "AGENTS.md").write_text("Indent with tabs.\n")

    client, agent.url = await connect(), (await start(sim.url)).url
    await agent.say("Two")
    [(task, attempts)] = await recorded(client, 2)
    assert reasons(attempts) == ["cold_start", "hit"] and task.freshness.status == "stale"
    await agent.say("The file now reads:\n     1\tIndent with tabs.")
    assert (await recorded(client, 3))[0][0].freshness.status == "fresh"


async def test_killing_the_daemon_in_mid_stream_disturbs_nothing(gateway, sim, connect, home):
    agent = Agent(gateway.url, OPENCODE)
    await agent.say("One")
    await recorded(await connect(), 1)
    sim.enqueue(Reply("An answer in several pieces.", fault=(gate := Gate())))
    asking = asyncio.create_task(agent.say("Two"))
    await gate.reached
    kill_daemon(home)
    gate.release()
    assert b"message_stop" in await asking
    await gateway.stop()
    [(_, attempts)] = await recorded(await connect(start=False), 2)
    assert reasons(attempts) == ["cold_start", "hit"]


async def test_titles_subagents_and_compaction_are_told_apart(gateway, client):
    agent = Agent(gateway.url, CLAUDE)
    await agent.fork(system="Make a title.", tools=[]).say("One")
    await agent.say("One")
    helper = agent.fork(headers=CLAUDE | {"x-claude-code-agent-id": "a"}, system=text_of(4500), messages=[])
    await helper.say("Look around")
    await agent.fork(system="Search the web.", tools=TOOLS[:1], messages=[]).say("Query")
    await agent.say(text_of(2000))
    (task, _), (child, _) = await recorded(client, 5)
    assert task.health.status == "healthy" and child.parent_task_id == task.task_id

    await agent.say("Your task is to create a detailed summary of the conversation so far.")
    assert (await recorded(client, 6))[0][0].health.status == "waiting"
    agent.messages = []
    await agent.say("Summary: we talked.")
    (task, attempts), _ = await recorded(client, 7)
    assert [each.purpose for each in attempts] == ["side", "turn", "side", "turn", "compaction", "turn"]
    assert (task.health.last_miss, task.cost.avoidable, task.cost.attempts) == (None, 0, 7)


async def test_a_side_question_is_not_the_turn_that_the_next_one_extends(gateway, client):
    agent = Agent(gateway.url, CLAUDE)
    await agent.say("One")
    await agent.fork().say(f"<system-reminder>This is a side question. {text_of(500)}")
    await agent.say("Two")
    [(_, attempts)] = await recorded(client, 3)
    assert [each.purpose for each in attempts] == ["turn", "side", "turn"]
    assert reasons(attempts) == ["cold_start", "hit", "hit"]


async def test_a_title_in_a_thread_of_its_own_belongs_to_the_session(gateway, sim, client):
    agent = Agent(gateway.url, {"user-agent": "codex-tui/1", "thread-id": "main"})
    title = {"thread-id": "other", "x-codex-turn-metadata": '{"thread_source":"thread_title"}'}
    await agent.say("One")
    await Agent(gateway.url, agent.headers | title, system=text_of(4500)).say("Make a title")
    await agent.say("Two")
    [(task, attempts)] = await recorded(client, 3)
    assert [each.purpose for each in attempts] == ["turn", "side", "turn"]
    assert (task.cost.total, task.cost.avoidable) == (pytest.approx(sim.bill.total_cost), 0)


async def test_a_subagent_that_is_answered_before_its_parent_counts_in_it(gateway, sim, client):
    agent = Agent(gateway.url, CLAUDE)
    await agent.fork(headers=CLAUDE | {"x-claude-code-agent-id": "a"}, system=text_of(4500)).say("Look")
    await agent.say("Delegate")
    tasks = {task.parent_task_id: task for task, _ in await recorded(client, 2)}
    parent = tasks.pop(None)
    assert list(tasks) == [parent.task_id] and parent.title.startswith("Claude Code session")
    assert parent.cost.total == pytest.approx(sim.bill.total_cost)


async def test_a_first_image_is_named_as_the_cause_of_its_miss(gateway, client):
    agent = Agent(gateway.url, OPENCODE)
    await agent.say(text_of(2000))
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    agent.messages += [{"role": "user", "content": [image]}, {"role": "assistant", "content": "OK."}]
    await agent.say("What is it?")
    [(_, [_, attempt])] = await recorded(client, 2)
    assert "first image" in attempt.explanation.summary


async def test_an_agent_without_ids_is_followed_by_its_history(gateway, sim, client):
    first, second = Agent(gateway.url), Agent(gateway.url)
    await first.say("Hello")
    await first.say("One way")
    await first.say("Further")
    await second.say("Hello")
    await second.fork(system="Write a commit message.", tools=[], messages=[]).say("A diff")
    sim.enqueue(ToolCall("a"))
    await first.say("Delegate")
    await first.fork(tools=TOOLS[:1], messages=[]).say("A subagent's job")
    await second.say("Another way")
    (one, ones), (_, twos), (child, _) = await recorded(client, 8)
    assert reasons(ones) == ["cold_start", "hit", "hit", "hit"] and child.parent_task_id == one.task_id
    assert [each.purpose for each in twos] == ["turn", "side", "turn"]


async def test_history_changed_in_place_is_a_loss_and_a_rewind_is_not(gateway, client):
    agent = Agent(gateway.url, OPENCODE)
    for number in range(4):
        await agent.say(f"{number} {text_of(1000)}")
    del agent.messages[4:]
    await agent.say("Another way")
    agent.messages[0]["content"] = "[pruned]"
    await agent.say("On")
    [(_, attempts)] = await recorded(client, 6)
    rewound, pruned = (each.explanation for each in attempts[4:])
    assert (rewound.reason, rewound.lost_tokens, rewound.position) == ("history_changed", 0, 4)
    assert (pruned.reason, pruned.position) == ("history_changed", 0) and pruned.lost_tokens > 1000


@pytest.mark.parametrize("path", ["responses", "chat/completions"])
async def test_openai_apis_and_a_subscription(path, gateway, client, workspace):
    history = [{"role": "developer", "content": text_of(5000)}]
    for text in ("One", "Two"):
        history.append({"role": "user", "content": text})
        body = {"model": "gpt-6.1-sol", "input" if path == "responses" else "messages": history}
        await post(f"{gateway.url}/v1/{path}", {"chatgpt-account-id": "dummy"}, json=body)
        history.append({"role": "assistant", "content": "OK."})
    [(task, attempts)] = await recorded(client, 2)
    assert reasons(attempts) == ["cold_start", "hit"] and "API-equivalent" in task.view.cost
    assert "API-equivalent" in await gateway.stop()
    for command, label in {"explain": "API-equivalent", "report": "ran on a subscription"}.items():
        assert label in (await asyncio.to_thread(run_cli, command, cwd=workspace)).stdout


async def test_compressed_bodies_pass_as_they_are_and_are_read(start, wire, client):
    gateway = await start(wire.url)
    request = orjson.dumps({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]})
    answer = orjson.dumps({"content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 42}})

    def two_frames(data: bytes) -> bytes:
        return zstd.compress(data[:9]) + zstd.compress(data[9:])

    for name, pack in {"gzip": gzip.compress, "br": brotli.compress, "zstd": two_frames}.items():
        body, packed = pack(request), pack(answer)
        wire.answer = f"HTTP/1.0 200 OK\r\nContent-Encoding: {name}\r\n\r\n".encode() + packed
        head = f"POST /v1/messages HTTP/1.1\nHost: localhost\nContent-Encoding: {name}"
        assert packed in await gateway.exchange(f"{head}\nContent-Length: {len(body)}", body)
        assert wire.bodies[-1] == body
    [(_, attempts)] = await recorded(client, 3)
    assert [each.usage.prompt_tokens for each in attempts] == [42] * 3


async def test_the_compaction_endpoint_is_counted_and_never_pinged(start, wire, client):
    usage = {"input_tokens": 9000, "input_tokens_details": {"cached_tokens": 8000}, "output_tokens": 300}
    kept = {"type": "message", "role": "user", "content": [{"type": "input_image", "file_id": "f"}]}
    output = [kept, {"type": "compaction", "encrypted_content": "x"}]
    answer = {"id": "resp_1", "object": "response.compaction", "output": output, "usage": usage}
    wire.answer = b"HTTP/1.0 200 OK\r\n\r\n" + orjson.dumps(answer)
    gateway = await start(f"{wire.url}/v1")
    await post(f"{gateway.url}/responses/compact", {}, json={"model": "gpt-5.5", "input": [kept]})
    [(task, [attempt])] = await recorded(client, 1)
    assert (attempt.purpose, attempt.outcome, attempt.usage.read_tokens) == ("compaction", "completed", 8000)
    assert attempt.cost and task.route.base_url == f"{wire.url}/v1" and not task.keep_warm


async def test_a_refused_request_is_only_counted(gateway, sim):
    sim.enqueue(rate_limit())
    with pytest.raises(AssertionError, match="Rate limit"):
        await Agent(gateway.url).say("Hi")
    with pytest.raises(AssertionError):
        await post(f"{gateway.url}/v1/messages", {}, data=b"[not json")
    said = await gateway.stop()
    assert "answered 429 to 1 request" in said and "answered 400 to 1 request" in said
    assert "not recorded" not in said


async def test_a_request_that_cannot_be_read_is_counted(start, wire):
    gateway = await start(wire.url)
    assert await post(f"{gateway.url}/v1/messages", {}, data=b"[not json") == b"ok"
    said = await gateway.stop()
    assert "not recorded: 1 request. The analysis could not read it: a request was not JSON" in said
