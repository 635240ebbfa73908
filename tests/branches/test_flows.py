"""The three ways from a selection to a message."""

import json
import re

import pytest

from promptfreeze.core.prompt.rendering import QUOTE_RULE
from tests.simulator import Reply, ToolCall
from tests.support import kill_daemon
from tests.support.tasks import open_task

ANSWER = "Use a **queue** for the jobs. Retry each job twice."


def quotes_sent(record):
    return json.loads(re.findall(r"<quotes>\n(.*)\n</quotes>", record.text)[-1])["quotes"]


def quote(source, exact, comment=None):
    return {"sourceMessageId": source.id, "anchor": {"exact": exact}, "comment": comment}


async def test_a_branch_gets_the_same_bytes_whenever_its_question_comes(chat):
    client, source = chat.client, await chat.turn(chat.root, ANSWER)
    at_once = await chat.fork(source, "a queue", "Why?")
    drafted, typed = await chat.fork(source, "a queue"), await chat.fork(source, "a queue")
    assert (await client.get_thread(thread_id=drafted)).messages == []
    [origin] = (await client.get_draft(thread_id=drafted)).quotes
    assert (origin.kind, origin.text, origin.source_message_id) == ("branch-origin", "a queue", source.id)

    await client.update_draft(thread_id=drafted, edits=[{"op": "setText", "text": "Why?"}])
    await client.submit_draft(thread_id=drafted)
    await client.add_message(thread_id=typed, content="Why?")
    assert len({(await chat.peek(thread)).body for thread in (at_once, drafted, typed)}) == 1
    assert (await client.get_draft(thread_id=drafted)).quotes == []

    await chat.answer(drafted)
    assert quotes_sent(chat.sim.requests[-1]) == [{"text": "a queue"}]
    prompt = await client.get_prompt(task_id=chat.task.task_id)
    assert QUOTE_RULE in prompt.system and "a queue" not in prompt.system
    threads = (await client.list_threads(task_id=chat.task.task_id)).threads
    assert [(t.parent_thread_id, t.fork_message_id, t.message_count) for t in threads] == [
        (None, None, 2),
        *((chat.root, source.id, count) for count in (1, 2, 1)),
    ]


async def test_every_comment_on_one_passage_reaches_the_model_once(chat):
    client, source = chat.client, await chat.turn(chat.root, ANSWER)
    comments = (None, "Why?", "And how?", "Why?")
    for comment in comments:
        edits = [{"op": "addQuote", "quote": quote(source, "queue", comment)}]
        await client.update_draft(thread_id=chat.root, edits=edits)
    drafted = await client.submit_draft(thread_id=chat.root)
    await chat.answer(chat.root)
    assert quotes_sent(chat.sim.requests[-1]) == [{"text": "queue", "comment": "Why?\n\nAnd how?"}]
    quotes = [quote(source, "queue", comment) for comment in comments]
    direct = await client.add_message(thread_id=chat.root, content="", quotes=quotes)
    assert [part.comment for part in direct.parts] == [part.comment for part in drafted.parts]


async def test_a_draft_is_edited_and_then_makes_one_message(chat):
    client, source = chat.client, await chat.turn(chat.root, ANSWER)
    passages = [("queue", "first"), ("queue", "repeat"), ("Retry", None), ("twice", None)]
    adds = [{"op": "addQuote", "quote": quote(source, *passage)} for passage in passages]
    queue, retry, twice = (await client.update_draft(thread_id=chat.root, edits=adds)).quotes
    assert queue.comment == "first\n\nrepeat"
    edits = [
        {"op": "moveQuote", "quoteId": twice.id, "index": 0},
        {"op": "commentQuote", "quoteId": twice.id, "comment": "Why not three?"},
        {"op": "removeQuote", "quoteId": retry.id},
    ]
    await client.update_draft(thread_id=chat.root, edits=edits)
    message = await client.submit_draft(thread_id=chat.root)
    assert [(part.type, part.format) for part in message.parts] == [("quote", "thread-quote-v1")] * 2

    await chat.answer(chat.root)
    sent = [{"text": "twice", "comment": "Why not three?"}, {"text": "queue", "comment": "first\n\nrepeat"}]
    assert quotes_sent(chat.sim.requests[-1]) == sent
    assert chat.sim.requests[-1].extends(chat.sim.requests[0])
    edited = await client.edit_latest_turn(thread_id=chat.root, content="And be brief.")
    assert edited.parts[:2] == message.parts
    await chat.answer(chat.root)
    assert await client.retry_turn(thread_id=chat.root) == edited


async def test_comments_on_an_artifact_go_to_the_thread_that_made_it(chat):
    client = chat.client
    branch = await chat.fork(await chat.turn(chat.root, ANSWER), question="Write the plan.")
    author = await chat.answer(branch, "Here it is.")
    artifact = await client.add_artifact(message_id=author.id, markdown="# Plan\n1. Build\n2. Ship\n")
    comments = [{"anchor": {"exact": word}, "comment": f"{word} how?"} for word in ("Build", "Ship")]
    draft = await client.comment_on_artifact(artifact_id=artifact.id, comments=comments)
    assert draft.thread_id == branch and (await client.get_draft(thread_id=chat.root)).quotes == []

    await client.submit_draft(thread_id=branch)
    await chat.answer(branch)
    thread = await client.get_thread(thread_id=branch, include_inherited=True)
    assert [message.role for message in thread.messages] == ["user", "assistant"] * 2
    assert (len(thread.inherited), thread.artifacts, len(chat.sim.requests)) == (2, [artifact], 3)
    assert [each["comment"] for each in quotes_sent(chat.sim.requests[-1])] == ["Build how?", "Ship how?"]


async def test_a_fork_from_a_tool_call_closes_it_only_in_the_fork(chat):
    source = await chat.turn(chat.root, Reply("Let me look.", ToolCall("read", {})))
    await chat.answer(await chat.fork(source, "look", "At what?"))
    assert "Interrupted" in chat.sim.requests[-1].text
    assert (await chat.client.get_thread(thread_id=chat.root)).pending_calls == source.tool_calls


async def test_drafts_and_imported_quotes_survive_a_crash(connect, home, workspace):
    client = await connect()
    task = await open_task(client, workspace)
    history = [
        {"role": "user", "content": "About this", "quotes": [{"text": "an old quote"}]},
        {"role": "assistant", "content": ANSWER},
    ]
    await client.import_messages(thread_id=task.thread_id, messages=history)
    asked, source = (await client.get_thread(thread_id=task.thread_id)).messages
    assert (asked.parts[0].kind, asked.parts[0].source_message_id) == ("sourceless", None)
    fork = (await client.fork_thread(message_id=source.id, anchor={"exact": "jobs"})).thread_id
    [origin] = (await client.get_draft(thread_id=fork)).quotes
    edits = [
        {"op": "commentQuote", "quoteId": origin.id, "comment": "Which?"},
        {"op": "setText", "text": "Hm"},
    ]
    draft = await client.update_draft(thread_id=fork, edits=edits)
    kill_daemon(home)
    assert await (await connect()).get_draft(thread_id=fork) == draft
    assert (draft.text, draft.quotes[0].comment) == ("Hm", "Which?")


@pytest.mark.parametrize("method", ["addMessage", "importMessages"])
async def test_the_origin_and_its_comment_join_the_first_message_however_it_is_sent(chat, method):
    client, fork = chat.client, await chat.fork(await chat.turn(chat.root, ANSWER), "queue")
    [origin] = (await client.get_draft(thread_id=fork)).quotes
    edit = {"op": "commentQuote", "quoteId": origin.id, "comment": "Which?"}
    await client.update_draft(thread_id=fork, edits=[edit])
    said = {"content": "Hm"} if method == "addMessage" else {"messages": [{"role": "user", "content": "Hm"}]}
    await client.request(method, {"threadId": fork, **said})
    [message] = (await client.get_thread(thread_id=fork)).messages
    assert (message.parts[0].text, message.parts[0].comment, message.text) == ("queue", "Which?", "Hm")
