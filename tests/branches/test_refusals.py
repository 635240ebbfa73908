"""Each refusal has its own reason, stores nothing and calls no model."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from promptfreeze_protocol.errors import Refusal
from tests.simulator import Gate, HttpError, Reply, text_of
from tests.support.tasks import refused

WORDS = [f"w{number:02}" for number in range(60)]
LONG = [f"{letter} {text_of(400)}" for letter in "ABC"]
ANSWER = " ".join([*WORDS, *LONG])


@pytest.fixture
def changes_nothing(chat, home):
    def dump():
        with closing(sqlite3.connect(home.state_dir / "promptfreeze.db")) as db:
            return list(db.iterdump()), len(chat.sim.requests)

    async def check(reason, method, **params):
        before = dump()
        await refused(chat.client.request(method, params), reason)
        assert dump() == before

    return check


def quote(source_id, exact="w01", key="sourceMessageId"):
    return {key: source_id, "anchor": {"exact": exact}}


def adding(*quotes):
    return [{"op": "addQuote", "quote": each} for each in quotes]


async def test_a_source_must_be_a_completed_answer_that_is_still_there(chat, changes_nothing):
    client = chat.client

    async def is_refused(message_id, reason):
        await changes_nothing(reason, "forkThread", messageId=message_id)
        await changes_nothing(reason, "updateDraft", threadId=chat.root, edits=adding(quote(message_id)))
        await changes_nothing(reason, "addArtifact", messageId=message_id, markdown="x")

    question = await client.add_message(thread_id=chat.root, content="w01")
    await is_refused(question.id, "source_not_assistant")
    await is_refused("nothing", "unknown_message")

    chat.sim.enqueue(Reply(ANSWER, fault=Gate(4)))
    events = aiter(stream := client.stream(thread_id=chat.root, api_key="key"))
    message_id = (await anext(events)).message_id
    await anext(events)
    await is_refused(message_id, "source_generating")
    await asyncio.gather(client.stop(thread_id=chat.root), _drain(events))
    await is_refused(stream.message.id, "source_stopped")

    with pytest.raises(Refusal) as failure:
        await chat.turn(chat.root, HttpError(400))
    await is_refused(failure.value.details["messageId"], "source_failed")
    replaced = await chat.answer(chat.root, ANSWER)
    await client.retry_turn(thread_id=chat.root)
    await is_refused(replaced.id, "source_discarded")


async def _drain(events):
    return [event async for event in events]


async def test_nothing_is_quoted_across_threads_or_tasks(chat, changes_nothing, workspace):
    client, source = chat.client, await chat.turn(chat.root, ANSWER)
    artifact = await client.add_artifact(message_id=source.id, markdown=ANSWER)
    other_task = await client.open_task(workspace=workspace.as_uri())
    targets = {await chat.fork(source): "source_other_thread", other_task.thread_id: "source_other_task"}
    for thread, reason in targets.items():
        for each in (quote(source.id), quote(artifact.id, key="artifactId")):
            await changes_nothing(reason, "updateDraft", threadId=thread, edits=adding(each))
            await changes_nothing(reason, "addMessage", threadId=thread, content="?", quotes=[each])

    named, reason = {"sourceThreadId": chat.root}, "source_thread_supplied"
    await changes_nothing(
        reason, "addMessage", threadId=chat.root, content="?", quotes=[quote(source.id) | named]
    )
    await changes_nothing(reason, "updateDraft", threadId=chat.root, edits=adding(quote(source.id) | named))
    await changes_nothing(reason, "forkThread", messageId=source.id, **named)
    comments = [{"anchor": {"exact": "w01"}}]
    await changes_nothing(reason, "commentOnArtifact", artifactId=artifact.id, comments=comments, **named)
    await changes_nothing("unknown_artifact", "commentOnArtifact", artifactId="nothing", comments=comments)


async def test_one_bad_selection_refuses_the_whole_batch(chat, changes_nothing):
    source = await chat.turn(chat.root, ANSWER)
    edits = adding(quote(source.id), quote(source.id, "invented"))
    await changes_nothing("text_not_in_source", "updateDraft", threadId=chat.root, edits=edits)
    await changes_nothing("text_not_in_source", "forkThread", messageId=source.id, anchor={"exact": " "})


async def test_fifty_quotes_fit_after_repeats_are_dropped(chat, changes_nothing):
    source = await chat.turn(chat.root, ANSWER)
    fifty = [quote(source.id, word) for word in WORDS[:50]]
    assert (
        len((await chat.client.update_draft(thread_id=chat.root, edits=adding(*fifty, *fifty))).quotes) == 50
    )
    one_more = quote(source.id, WORDS[50])
    await changes_nothing("too_many_quotes", "updateDraft", threadId=chat.root, edits=adding(one_more))
    await changes_nothing(
        "too_many_quotes", "addMessage", threadId=chat.root, content="?", quotes=[*fifty, one_more]
    )


async def test_the_origin_counts_among_the_fifty(chat, changes_nothing):
    branch = await chat.fork(await chat.turn(chat.root, ANSWER), "w01", "Why?")
    await chat.answer(branch, ANSWER)
    message = await chat.client.edit_latest_turn(thread_id=branch, content="Again?")
    assert message.parts[0].kind == "branch-origin"
    await chat.client.rewind_thread(thread_id=branch)
    history = [{"role": "assistant", "content": ANSWER}]
    await chat.client.import_messages(thread_id=branch, messages=history)
    [own] = (await chat.client.get_thread(thread_id=branch)).messages
    fifty = [quote(own.id, word) for word in WORDS[:50]]
    assert len((await chat.client.update_draft(thread_id=branch, edits=adding(*fifty[:49]))).quotes) == 50
    await changes_nothing("too_many_quotes", "updateDraft", threadId=branch, edits=adding(fifty[49]))


async def test_budgets_are_checked_before_anything_is_stored(chat, changes_nothing):
    source = await chat.turn(chat.root, ANSWER)
    both, huge = " ".join(LONG[:2]), text_of(60_000)
    await changes_nothing("quote_over_budget", "forkThread", messageId=source.id, anchor={"exact": both})
    await changes_nothing(
        "quote_over_budget", "updateDraft", threadId=chat.root, edits=adding(quote(source.id, both))
    )
    each = adding(*(quote(source.id, text) for text in LONG))
    await changes_nothing("quotes_over_budget", "updateDraft", threadId=chat.root, edits=each)
    await changes_nothing("input_over_budget", "forkThread", messageId=source.id, firstTurn={"content": huge})
    await changes_nothing("input_over_budget", "editLatestTurn", threadId=chat.root, content=huge)
    typed = [{"op": "setText", "text": huge}]
    await changes_nothing("input_over_budget", "updateDraft", threadId=chat.root, edits=typed)


async def test_a_new_branch_keeps_its_origin_and_needs_something_to_say(chat, changes_nothing):
    branch = await chat.fork(await chat.turn(chat.root, ANSWER), "w01")
    [origin] = (await chat.client.get_draft(thread_id=branch)).quotes
    await changes_nothing(
        "origin_fixed", "updateDraft", threadId=branch, edits=[{"op": "removeQuote", "quoteId": origin.id}]
    )
    await changes_nothing(
        "unknown_quote", "updateDraft", threadId=branch, edits=[{"op": "removeQuote", "quoteId": "x"}]
    )
    await changes_nothing("nothing_to_send", "prepareRequest", threadId=branch)
    blank = [{"op": "setText", "text": " \n"}, {"op": "commentQuote", "quoteId": origin.id, "comment": " "}]
    await chat.client.update_draft(thread_id=branch, edits=blank)
    await changes_nothing("empty_draft", "submitDraft", threadId=branch)
