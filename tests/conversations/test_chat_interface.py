"""What a chat interface needs in order to draw a conversation, and to bring its own."""

import time
from base64 import b64decode, b64encode
from dataclasses import replace

import orjson
import pytest
from pytest import approx

from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Gate, Reply, ToolCall
from tests.support.conversations import KERNEL, PDF, PNG, Chat, refusal
from tests.support.costs import INPUT, OUTPUT, WRITE


def texts(record):
    return [block.text for block in record.blocks]


async def test_tool_arguments_arrive_in_pieces_before_the_whole_call(chat):
    events = []
    chat.client.progress_handlers["t"] = events.append
    await chat.say()
    calls = [ToolCall("read", {"path": name * 40}) for name in ("a/", "b/")]
    answer = await chat.generate(Reply("Reading.", *calls), partialResultToken="t")
    kinds = [event["type"] for event in events]
    assert kinds[-2:] == ["toolCall"] * 2
    for index, call in enumerate(answer.tool_calls):
        deltas = [event["delta"] for event in events if event.get("delta", {}).get("index") == index]
        assert len(deltas) > 2
        assert {(delta["callId"], delta["name"]) for delta in deltas} == {(call.call_id, "read")}
        assert orjson.loads("".join(delta["arguments"] for delta in deltas)) == call.input
    assert "".join(event.get("text", "") for event in events) == "Reading."


async def test_a_second_window_sees_the_answer_so_far_and_each_messages_time(chat, connect):
    began, gate = time.time(), Gate(after="content")
    await chat.say()
    running = await chat.held(gate)
    asked, partial = (await replace(chat, client=await connect()).thread()).messages
    gate.release()
    answer = await running
    assert partial.status == "generating" and partial.text and answer.text.startswith(partial.text)
    assert began <= asked.created_at <= partial.created_at == answer.created_at <= time.time()
    assert (await chat.thread()).messages == [asked, answer]


async def test_imported_messages_keep_their_own_times_and_get_no_others(claude):
    messages = [{"role": "user", "content": "Hi", "createdAt": 1e9}, {"role": "assistant", "content": "Yes?"}]
    await claude.call("importMessages", messages=messages)
    assert [message.created_at for message in (await claude.thread()).messages] == [1e9, None]


async def test_the_hosts_own_compaction_prompt_is_sent_and_reads_the_cache(chat):
    await chat.turn()
    first = await chat.prepare(purpose="compaction", compactionPrompt="Sum it up in French.")
    assert (await chat.prepare(purpose="compaction")).body == first.body
    summary = (await chat.send(first)).message
    assert texts(chat.last)[-1] == "Sum it up in French." and "Summarise" not in first.body
    assert summary.usage.read_tokens >= 5_000
    assert "compaction" in (await refusal(chat.prepare(compactionPrompt="Sum it up."))).message


TALL_PNG = b64encode(b64decode(PNG)[:20] + (9_000).to_bytes(4) + b64decode(PNG)[24:]).decode()
MCP_RESULT = {
    "content": [
        {"type": "text", "text": "Two rows.", "annotations": {"priority": 1}, "_meta": None},
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "db://rows", "text": "a,b"}},
        {"type": "resource", "resource": {"uri": "db://report", "blob": PDF, "mimeType": "application/pdf"}},
        {"type": "resource_link", "uri": "db://more", "name": "More rows"},
    ],
    "structuredContent": {"rows": 2},
    "isError": True,
}


@pytest.mark.parametrize("form", [{"mcp": MCP_RESULT}, MCP_RESULT], ids=["in mcp", "beside callId"])
async def test_an_mcp_result_is_taken_as_it_came(chat, form):
    first, second = (await chat.turn("Go.", Reply(ToolCall("read"), ToolCall("read")))).tool_calls
    only_structured = {"callId": second.call_id, "mcp": {"content": [], "structuredContent": {"rows": 3}}}
    await chat.call("addToolResults", results=[{"callId": first.call_id, **form}, only_structured])
    await chat.generate()
    for expected in ("Two rows.", PNG, "audio/wav", "a,b", PDF, "db://more", r"{\"rows\":3}"):
        assert expected in chat.last.raw.decode()
    assert b"AAAA" not in chat.last.raw.replace(PNG.encode(), b"")
    assert [part.is_error for part in (await chat.thread()).messages[2].parts] == [True, False]


@pytest.mark.parametrize(
    ("data", "told"),
    [("", "cannot be shown"), ("AAAA", "cannot be read"), (TALL_PNG, "8,000 pixels")],
    ids=["empty", "damaged", "too large"],
)
async def test_an_mcp_image_that_cannot_be_sent_does_not_cost_the_result(claude, data, told):
    [call] = (await claude.turn("Go.", Reply(ToolCall("read")))).tool_calls
    content = [
        {"type": "text", "text": "The page."},
        {"type": "image", "data": data, "mimeType": "image/png"},
    ]
    await claude.call("addToolResults", results=[{"callId": call.call_id, "mcp": {"content": content}}])
    await claude.generate()
    assert b"The page." in claude.last.raw and told in claude.last.raw.decode()


@pytest.mark.parametrize("given", [{}, {"content": "text"}, {"content": [{"type": "video"}]}])
async def test_what_is_no_mcp_result_is_refused_and_leaves_the_call_open(claude, given):
    [call] = (await claude.turn("Go.", Reply(ToolCall("read")))).tool_calls
    refused = await refusal(claude.call("addToolResults", results=[{"callId": call.call_id, "mcp": given}]))
    assert "not an MCP CallToolResult" in refused.message
    assert (await claude.thread()).pending_calls == [call]


IMAGE_URL = f"data:image/png;base64,{PNG}"
CALL = {"name": "read", "arguments": '{"path":"a"}'}
NATIVE = {
    ANTHROPIC: [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Look.", "cache_control": {"type": "ephemeral"}},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                {"type": "text", "text": "Reading.", "citations": None},
                {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "contents"}]},
        {"role": "assistant", "content": "Done."},
    ],
    CHAT: [
        {"role": "system", "content": "The old system prompt."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Look."},
                {"type": "image_url", "image_url": {"url": IMAGE_URL}},
            ],
        },
        {
            "role": "assistant",
            "content": "Reading.",
            "refusal": None,
            "tool_calls": [{"id": "c1", "type": "function", "function": CALL}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "contents"},
        {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    ],
    RESPONSES: [
        {"role": "developer", "content": "The old system prompt."},
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Look."},
                {"type": "input_image", "image_url": IMAGE_URL},
            ],
        },
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Reading."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", **CALL},
        {"type": "function_call_output", "call_id": "c1", "output": "contents"},
        {"role": "assistant", "content": "Done."},
    ],
}


async def test_each_apis_own_history_gives_the_same_request(client, sim, workspace, api):
    prompts = []
    for source, messages in NATIVE.items():
        chat = await Chat.open(client, sim, workspace, api)
        await chat.call("importMessages", native={"api": source, "messages": messages})
        await chat.turn()
        prompts.append(texts(chat.last))
        stored = (await chat.thread()).messages
        assert [message.role for message in stored[:4]] == ["user", "assistant", "tool", "assistant"]
    assert prompts[0] == prompts[1] == prompts[2]
    assert all(word in chat.last.raw.decode() for word in ("Look.", PNG, "Reading.", "contents", "Done."))
    assert b"old system prompt" not in chat.last.raw


WORDS = [{"type": "text", "text": "Odd words."}]
ODD = {
    "an instruction between a call and its result": (
        RESPONSES,
        [*NATIVE[RESPONSES][:5], {"role": "developer", "content": "Odd words."}, *NATIVE[RESPONSES][5:]],
    ),
    "late settings": (
        RESPONSES,
        [
            *NATIVE[RESPONSES],
            {"type": "additional_tools", "role": "developer", "tools": []},
            {"type": "configuration_update", "reasoning": {"effort": "low"}},
            {"role": "user", "content": "Odd words."},
        ],
    ),
    "a refusal, and a result of null": (
        CHAT,
        [
            *NATIVE[CHAT][:3],
            {"role": "tool", "tool_call_id": "c1", "content": None},
            {"role": "assistant", "content": [{"type": "refusal", "refusal": "Odd words."}]},
        ],
    ),
    "a search result": (
        ANTHROPIC,
        [
            {
                "role": "user",
                "content": [{"type": "search_result", "source": "s", "title": "t", "content": WORDS}],
            }
        ],
    ),
    "a document of blocks": (
        ANTHROPIC,
        [
            {
                "role": "user",
                "content": [{"type": "document", "source": {"type": "content", "content": WORDS}}],
            }
        ],
    ),
}


@pytest.mark.parametrize(("source", "messages"), ODD.values(), ids=ODD)
async def test_a_rare_but_legal_history_reaches_the_model(claude, source, messages):
    await claude.call("importMessages", native={"api": source, "messages": messages})
    await claude.turn()
    assert b"Odd words." in claude.last.raw and b"is_error" not in claude.last.raw


@pytest.mark.parametrize(("source", "named"), [(a, b) for a in NATIVE for b in NATIVE if a != b])
async def test_a_history_under_another_apis_name_is_refused_whole(claude, source, named):
    refused = await refusal(claude.call("importMessages", native={"api": named, "messages": NATIVE[source]}))
    assert refused.message.startswith("native.messages.")
    assert (await claude.thread()).messages == []


async def test_a_file_that_only_the_provider_holds_is_refused_by_its_place(claude):
    messages = [
        *NATIVE[ANTHROPIC],
        {"role": "user", "content": [{"type": "image", "source": {"type": "file"}}]},
    ]
    refused = await refusal(claude.call("importMessages", native={"api": ANTHROPIC, "messages": messages}))
    assert (refused.reason, refused.message[:18]) == ("unsupported_content", "native.messages.4:")


@pytest.mark.parametrize("switch", [{"mode": "plan"}, {"mode": "plan", "runtime": {"focusChain": True}}])
async def test_a_mode_switch_that_changes_no_input_is_free_after_an_append(chat, workspace, switch):
    await chat.turn()
    (workspace / "AGENTS.md").write_text("Use tabs.")
    await chat.refresh("append")
    await chat.turn()
    before = texts(chat.last)
    await chat.update(**switch)
    await chat.turn()
    task = await chat.task()
    assert texts(chat.last)[: len(before)] == before and "".join(texts(chat.last)).count("Use tabs.") == 1
    assert (task.snapshot.reason, task.snapshot.due, task.freshness.status) == ("mode_switch", None, "fresh")
    assert task.health.last_miss is None

    await chat.update(mode="act", kernel=KERNEL + " Act.")
    await chat.turn()
    assert "instructions-update" not in chat.last.raw.decode() and b"Use tabs." in chat.last.raw


async def test_a_proxys_inclusive_count_is_corrected_in_the_stored_message(claude):
    await claude.say()
    request = await claude.prepare()
    response = claude.sim.send(ANTHROPIC, request.body, request.headers).response
    usage = response["usage"]
    plain, written = usage["input_tokens"], usage["cache_creation_input_tokens"]
    await claude.settle(request, response=response | {"usage": usage | {"input_tokens": plain + written}})
    stored = (await claude.thread()).messages[-1]
    assert stored.usage.prompt_tokens == plain + written
    assert stored.cost == approx(plain * INPUT + written * WRITE + usage["output_tokens"] * OUTPUT)


async def test_a_deleted_fork_leaves_its_cost_and_none_of_its_text(claude, home):
    client, source = claude.client, await claude.turn()
    fork = replace(claude, thread_id=(await client.fork_thread(message_id=source.id)).thread_id)
    await fork.say("A private question.", commandId="ask")
    answer = await fork.generate("A private answer.", commandId="answer")
    await fork.call("updateDraft", edits=[{"op": "setText", "text": "A private draft."}], commandId="draft")
    await client.add_artifact(message_id=answer.id, markdown="A private plan.", command_id="plan")
    inner = await client.fork_thread(message_id=answer.id)
    sibling = await client.fork_thread(message_id=source.id)
    cost = (await claude.task()).cost

    assert (await refusal(claude.call("deleteThread"))).reason == "thread_is_root"
    assert (await refusal(fork.call("deleteThread"))).reason == "thread_has_forks"
    for _ in range(2):
        deleted = await fork.call("deleteThread", includeForks=True, commandId="delete")
        assert deleted == {"threadIds": [fork.thread_id, inner.thread_id]}

    left = (await client.list_threads(task_id=claude.task_id)).threads
    assert [thread.thread_id for thread in left] == [claude.thread_id, sibling.thread_id]
    assert (await refusal(fork.thread())).reason == "unknown_thread"
    assert (await claude.task()).cost == cost
    assert not any(b"A private" in file.read_bytes() for file in home.state_dir.glob("promptfreeze.db*"))
    assert (await claude.turn()).usage.read_tokens >= 5_000


async def test_a_fork_is_not_deleted_under_a_running_answer(claude):
    source, gate = await claude.turn(), Gate(after="content")
    forked = await claude.client.fork_thread(message_id=source.id, first_turn={"content": "Why?"})
    fork = replace(claude, thread_id=forked.thread_id)
    running = await fork.held(gate)
    assert (await refusal(fork.call("deleteThread"))).reason == "thread_busy"
    gate.release()
    assert (await running).status == "completed"
