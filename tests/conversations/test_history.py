"""What goes into a thread, what is refused, and what the model then sees."""

from base64 import b64decode, b64encode, encodebytes

import pytest

from tests.simulator import ANTHROPIC, CHAT, Reply, ToolCall, text_of
from tests.support import write_config
from tests.support.conversations import PDF, PNG, refusal, route

THREE_CALLS = Reply(*(ToolCall("read", {"path": name}, f"call_{name}") for name in "abc"))


def image(data=PNG, media_type="image/png"):
    return {"type": "image", "mediaType": media_type, "data": data}


def in_order(text, *pieces):
    places = [text.index(piece) for piece in pieces]
    return places == sorted(places)


async def use_route(chat, home, provider="anthropic", facts=""):
    config = f'provider = "{provider}"\nmodel = "claude-opus-5"\napi = "{ANTHROPIC}"\nfacts = {{ {facts} }}'
    write_config(home, f'[routes.mine]\nbase_url = "{chat.sim.url}"\n{config}')
    await chat.update(route="mine")


async def test_results_come_in_any_order_and_context_waits_for_the_last(chat):
    await chat.turn("Read.", THREE_CALLS)
    await chat.give_results("call_c", content="third", runtimeControl="It is late.")
    assert [call.call_id for call in (await chat.thread()).pending_calls] == ["call_a", "call_b"]
    error = await refusal(chat.generate())
    assert error.reason == "calls_pending" and "call_a, call_b" in error.message
    await chat.give_results("call_b", content="second")
    await chat.give_results("call_a", content="first")
    await chat.generate()
    assert in_order(chat.last.text, "first", "second", "third", "It is late.")


async def test_calls_still_open_when_the_user_speaks_are_interrupted(chat):
    await chat.turn("Read.", THREE_CALLS)
    await chat.give_results("call_b")
    await chat.turn("Never mind.")
    assert chat.last.text.count("Interrupted") == 2 and chat.last.blocks[-1].text == "Never mind."


async def test_an_unknown_or_repeated_call_id_stores_nothing(claude):
    await claude.turn("Read.", THREE_CALLS)
    await claude.give_results("call_a")
    for ids, reason in [
        (["call_b", "call_x"], "unknown_call"),
        (["call_a"], "duplicate_call"),
        (["call_b", "call_b"], "duplicate_call"),
        ([], "empty_message"),
    ]:
        assert (await refusal(claude.give_results(*ids))).reason == reason
    await claude.give_results("call_b", "call_c")
    assert (await claude.generate()).status == "completed"


async def test_a_thread_with_nothing_to_answer_sends_nothing(claude):
    assert (await refusal(claude.generate())).reason == "nothing_to_send"
    assert (await refusal(claude.say(" \n"))).reason == "empty_message"
    await claude.turn()
    assert (await refusal(claude.generate())).reason == "nothing_to_send"
    assert len(claude.sim.requests) == 1


async def test_input_over_budget_is_refused_before_it_is_stored(claude, home):
    await use_route(claude, home, facts="input_budget_tokens = 8000")
    await claude.turn("Read.", ToolCall("read", id="call_a"))
    before, huge = await claude.thread(), text_of(5_000)
    for call in (
        claude.say(huge),
        claude.give_results("call_a", content=huge),
        claude.call("editLatestTurn", content=huge),
    ):
        error = await refusal(call)
        assert (error.reason, error.details["budgetTokens"]) == ("input_over_budget", 8000)
    assert await claude.thread() == before
    await claude.give_results("call_a")
    assert (await claude.generate()).status == "completed"


UNSENDABLE = {
    "a TIFF": image(b64encode(b"II*\0" + bytes(20)).decode(), "image/tiff"),
    "a TIFF called a PNG": image(b64encode(b"II*\0" + bytes(20)).decode()),
    "an image that is not base64": image("not base64!"),
    "an image with a stray character": image(PNG[:40] + "é" + PNG[40:]),
    "a data URL that is not base64": {"type": "image", "url": "data:image/png;base64,???"},
    "a local URL": {"type": "image", "url": "file:///a.png"},
    "a ZIP": {"type": "file", "mediaType": "application/zip", "data": "UEsDBA=="},
    "a ZIP called a PDF": {"type": "file", "name": "a.pdf", "data": "UEsDBA=="},
    "an empty file": {"type": "file", "data": ""},
    "a PDF that is not base64": {"type": "file", "data": "%PDF-1.4"},
}


async def refused_everywhere(chat, part):
    """Needs `call_a` to be open, in answer to the first message."""
    before, result = await chat.thread(), {"type": "toolResult", "callId": "call_a", "content": [part]}
    fork = {"messageId": before.messages[1].id, "firstTurn": {"content": [part]}}
    for call in (
        lambda: chat.say([part]),
        lambda: chat.call("editLatestTurn", content=[part]),
        lambda: chat.give_results("call_a", content=[part]),
        lambda: chat.call("importMessages", messages=[{"role": "user", "content": [part]}]),
        lambda: chat.call("importMessages", messages=[{"role": "tool", "content": [result]}]),
        lambda: chat.client.request("forkThread", fork),
    ):
        assert (await refusal(call())).reason == "unsupported_content"
    assert await chat.thread() == before
    assert len((await chat.client.list_threads(task_id=chat.task_id)).threads) == 1
    await chat.give_results("call_a")
    assert (await chat.generate()).status == "completed"


@pytest.mark.parametrize("name", UNSENDABLE)
async def test_what_no_provider_takes_is_never_stored(claude, name):
    await claude.turn("Read.", ToolCall("read", id="call_a"))
    await refused_everywhere(claude, UNSENDABLE[name])


@pytest.mark.parametrize(
    ("provider", "facts", "part"),
    [
        ("llama.cpp", "", {"type": "file", "data": PDF}),
        ("anthropic", "takes_images = false", image()),
    ],
)
async def test_what_this_route_does_not_take_is_never_stored(claude, home, provider, facts, part):
    await use_route(claude, home, provider, facts)
    await claude.turn("Read.", ToolCall("read", id="call_a"))
    await refused_everywhere(claude, part)


async def test_a_route_that_takes_no_attachments_is_told_of_earlier_ones(claude, home):
    await claude.turn([{"type": "file", "name": "a.pdf", "data": PDF}], ToolCall("read", id="call_a"))
    await claude.give_results("call_a", content=[image()])
    await use_route(claude, home, "llama.cpp", "takes_images = false")
    await claude.generate()
    body = claude.last.raw.decode()
    assert PDF not in body and PNG not in body and body.count("left out") == 2
    await claude.update(route=route(claude.sim, ANTHROPIC))
    await claude.turn()
    assert PDF.encode() in claude.last.raw and PNG.encode() in claude.last.raw


async def test_an_image_as_people_really_encode_it_is_sent_like_a_clean_one(chat):
    spellings = [
        image(),
        image(encodebytes(b64decode(PNG)).decode()),
        image(PNG.rstrip("=")),
        image(media_type="image/jpg"),
        image(f"data:image/png;base64,{PNG}"),
        {"type": "image", "url": f"data:image/jpeg;base64,{PNG}"},
        {"type": "file", "name": "shot.png", "data": PNG},
    ]
    await chat.turn(spellings)
    sent = chat.last.blocks[-len(spellings) :]
    assert len({block.text for block in sent}) == 1 and chat.last.raw.count(PNG.encode()) == len(spellings)


async def test_an_edit_a_retry_and_a_rewind_are_named(chat):
    first = await chat.turn("One.", "Uno.")
    await chat.turn("Two.", "Dos.", runtimeControl="It is Monday.")
    sent = chat.last
    await chat.call("retryTurn")
    retried = await chat.prepare()
    await chat.send(retried)
    assert retried.manifest.breaks == [] and chat.last.blocks == sent.blocks

    await chat.call("editLatestTurn", content="Three.")
    edited = await chat.prepare()
    await chat.send(edited)
    assert edited.manifest.breaks == ["edit"]
    assert chat.last.blocks[:-1] == sent.blocks[:-1] and chat.last.blocks[-1].text == "Three."

    assert (await chat.call("rewindThread", messageId=first.id))["messageCount"] == 2
    await chat.say("Four.")
    rewound = await chat.prepare()
    assert rewound.manifest.breaks == ["rewind"] and "Monday" not in rewound.body
    assert (await chat.send(rewound)).message.usage.read_tokens >= 5_000
    assert (await refusal(chat.call("rewindThread", messageId="msg_none"))).reason == "unknown_message"


async def test_an_imported_history_goes_on(chat):
    calls = [{"type": "toolCall", "callId": f"odd id:{n}", "name": "read", "input": {}} for n in (1, 2)]
    result = {"type": "toolResult", "callId": "odd id:2", "content": "found"}
    thought = {"type": "opaque", "reasoning": True, "block": {"type": "thinking", "thinking": "private"}}
    messages = [
        {"role": "assistant", "content": "Welcome."},
        {"role": "user", "content": "Why?", "quotes": [{"text": "quoted words"}]},
        {"role": "assistant", "content": [thought, *calls]},
        {"role": "user", "content": [result, {"type": "text", "text": "Carry on."}]},
    ]
    await chat.call("importMessages", messages=messages)
    await chat.generate()
    assert in_order(chat.last.text, "Welcome.", "quoted words", "Why?", "Interrupted", "found", "Carry on.")
    assert b"private" not in chat.last.raw
    assert (await chat.thread()).messages[1].parts[0].kind == "sourceless"


async def test_a_bad_import_names_its_message_and_stores_nothing(claude):
    call = {"type": "toolCall", "callId": "c", "name": "read"}
    for role, part, reason in [
        ("tool", [{"type": "toolResult", "callId": "c", "content": ""}], "unknown_call"),
        ("assistant", [call, call], "duplicate_call"),
        ("assistant", [call | {"name": ""}], "invalid_params"),
        ("assistant", [image()], "invalid_params"),
        ("user", [call], "invalid_params"),
    ]:
        messages = [{"role": "user", "content": "Fine."}, {"role": role, "content": part}]
        error = await refusal(claude.call("importMessages", messages=messages))
        assert error.reason == reason and error.message.startswith("messages.1: ")
    assert (await claude.thread()).messages == []


async def test_a_switch_of_api_keeps_the_history(claude):
    await claude.turn("Read.", ToolCall("read", {"path": "a"}, "call_a"))
    await claude.update(route=route(claude.sim, CHAT))
    await claude.give_results("call_a")
    request = await claude.prepare()
    assert request.manifest.breaks == ["rebuild", "route_change"]
    await claude.send(request)
    assert claude.last.api == CHAT and in_order(claude.last.text, "Read.", "call_a", "contents")


@pytest.mark.parametrize("tools", [{}, {"tools": []}])
async def test_text_tool_calling_is_a_named_rebuild(chat, tools):
    await chat.update(**tools)
    await chat.refresh()
    call = {"type": "toolCall", "callId": "call_a", "name": "read"}
    await chat.call("importMessages", messages=[{"role": "assistant", "content": [call]}])
    await chat.turn()
    await chat.update(runtime={"nativeTools": False})
    await chat.say()
    request = await chat.prepare()
    await chat.send(request)
    assert request.manifest.breaks == ["rebuild"] and "tools" not in chat.last.body
    assert "[Called read" in chat.last.text and ("## read" in chat.last.text) == (not tools)


async def test_rules_for_touched_paths_are_sent_once_for_each_text(chat, workspace):
    (workspace / ".cursor/rules").mkdir(parents=True)
    (workspace / "db").mkdir()
    (workspace / ".cursor/rules/py.mdc").write_text("---\nglobs: '**/*.py'\n---\nUse type hints.")
    nested = workspace / "db/AGENTS.md"
    nested.write_text("Never drop a table.")
    await chat.refresh()

    async def counts():
        before = chat.sim.requests[-1:]
        await chat.generate(Reply(ToolCall("read", id="call_a"), ToolCall("read", id="call_b")))
        assert all(map(chat.last.extends, before))
        return [chat.last.text.count(t) for t in ("Use type hints.", "Never drop a table.", "Back up first.")]

    await chat.say(touchedPaths=["README.md", "../db/outside.py"])
    assert await counts() == [0, 0, 0]
    await chat.give_results("call_a", touchedPaths=["db/schema.sql"])
    await chat.give_results("call_b", touchedPaths=[(workspace / "db/models.py").as_uri()])
    assert await counts() == [1, 1, 0]
    nested.write_text("Back up first.")
    await chat.say(touchedPaths=[str(workspace / "db/models.py")])
    assert await counts() == [1, 1, 1]
    assert (await chat.task()).freshness.status == "fresh"

    await chat.give_results("call_a", "call_b")
    await chat.call("commitCompaction", summary="So far.")
    await chat.turn(touchedPaths=["db/models.py"])
    assert "Use type hints." in chat.last.text and "Back up first." in chat.last.text
