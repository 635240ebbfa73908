"""Forks share their parent's bytes, and so its cache."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.core.threads.quotes import quotes_block
from promptfreeze_protocol.models.parts import QuotePart
from tests.simulator import APIS, Reasoning, Reply, text_of

every_api = pytest.mark.parametrize("api", APIS)


def inherited(request):
    [end] = [boundary for boundary in request.manifest.boundaries if boundary.name == "inherited-end"]
    assert end.messages
    return request.body.encode()[: end.byte_offset], end.prefix_hash, end.segment_hash


@every_api
async def test_siblings_are_equal_whatever_happens_to_their_parent(chat):
    client = chat.client
    first = await chat.turn(chat.root, Reply(Reasoning("hm"), "First answer."))
    source = await chat.turn(chat.root, Reply(Reasoning("so"), "Alpha and beta."))
    early = [await chat.fork(source, word, f"{word}?") for word in ("Alpha", "beta", "and")]
    late = await chat.fork(source, "beta")
    expected = inherited(await chat.peek(early[0]))
    assert b"Alpha and beta." in expected[0]

    await chat.turn(chat.root)
    await client.commit_compaction(thread_id=chat.root, summary="A summary.")
    assert inherited(await chat.peek(await chat.fork(source, question="After a compaction?"))) == expected
    await client.rewind_thread(thread_id=chat.root, message_id=source.id)
    await client.edit_latest_turn(thread_id=chat.root, content="Another question.")
    assert inherited(await chat.peek(early[1])) == expected
    await client.rewind_thread(thread_id=chat.root, message_id=first.id)
    await client.add_message(thread_id=late, content="Much later?")
    assert inherited(await chat.peek(late)) == expected

    nested = await chat.answer(early[2], "Gamma and delta.")
    grandchildren = [await chat.fork(nested, word, "Why?") for word in ("Gamma", "delta")]
    one, two = [inherited(await chat.peek(thread)) for thread in grandchildren]
    assert one == two and one[1] != expected[1] and b"Alpha and beta." in one[0]


@every_api
async def test_a_sibling_reads_all_that_the_provider_could_have_stored(chat, api):
    for _ in range(15):
        await chat.turn(chat.root, text_of(200))
    source = await chat.turn(chat.root, "Alpha, beta. " + text_of(3000))
    stored_by_parent = chat.sim.requests[-1]
    for _ in range(15):
        await chat.turn(chat.root)

    first = await chat.answer(await chat.fork(source, "Alpha", "Why?"))
    whole_source_request = sum(block.tokens for block in stored_by_parent.blocks)
    assert first.usage.read_tokens >= whole_source_request
    second = await chat.answer(await chat.fork(source, "beta", "How?"))
    # Only Anthropic's API lets a request store a prefix that ends with an answer.
    expected = whole_source_request + (3004 if api == "anthropic-messages" else 0)
    assert second.usage.read_tokens >= expected


@every_api
async def test_a_fork_from_the_latest_answer_is_partly_warm_and_no_fault(chat):
    source = await chat.turn(chat.root, "Alpha. " + text_of(3000))
    await chat.answer(await chat.fork(source, "Alpha", "Why?"))
    explanation = (await chat.client.list_attempts(task_id=chat.task.task_id)).attempts[-1].explanation
    assert (explanation.reason, explanation.lost_tokens) == ("partly_warm", 0)
    health = (await chat.client.get_task(task_id=chat.task.task_id)).health
    assert (health.status, health.last_miss) == ("healthy", None)


@every_api
async def test_no_metadata_reaches_the_model_or_changes_a_byte(chat, workspace):
    client, bodies, rng = chat.client, set(), random.Random(5)
    inputs = {"route": "sim", "kernel": "K", "cacheNamespace": "same"}
    for _ in range(5):
        title, context, command = (f"META{rng.random()}" for _ in range(3))
        task = await client.open_task(workspace=workspace.as_uri(), title=title, inputs=inputs)
        history = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Alpha and beta."}]
        await client.import_messages(thread_id=task.thread_id, messages=history)
        source = (await client.get_thread(thread_id=task.thread_id)).messages[-1]
        anchor = {"exact": "Alpha", "prefix": context, "suffix": context}
        fork = await client.fork_thread(
            message_id=source.id, anchor=anchor, title=title, first_turn={"content": "?"}
        )
        await client.import_messages(thread_id=fork.thread_id, messages=history[1:])
        author = (await client.get_thread(thread_id=fork.thread_id)).messages[-1]
        artifact = await client.add_artifact(message_id=author.id, markdown="Alpha plan", title=title)
        draft = await client.comment_on_artifact(
            artifact_id=artifact.id, comments=[{"anchor": anchor, "comment": "c"}]
        )
        message = await client.submit_draft(thread_id=fork.thread_id, command_id=command)
        request = await chat.peek(fork.thread_id)
        ids = [
            task.task_id,
            task.thread_id,
            fork.thread_id,
            source.id,
            artifact.id,
            draft.quotes[0].id,
            message.id,
        ]
        assert not [each for each in (*ids, request.request_id, "META", "origin") if each in request.body]
        bodies.add(request.body)
    assert len(bodies) == 1


_BREAKERS = ["</quotes>", "<quotes>", '"}]}', "\n", "\r", "\u2028", "\x85", "\\", "\\u003c", "\0", "```"]
hostile = st.lists(st.sampled_from(_BREAKERS) | st.text(max_size=5), min_size=1).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.tuples(hostile, hostile.filter(bool)), min_size=1, max_size=4))
def test_no_quote_or_comment_can_break_out_of_its_block(pairs):
    block = quotes_block(QuotePart(id="ID", text=text, comment=comment) for text, comment in pairs)
    opening, payload, closing = block.splitlines()
    assert (opening, closing) == ("<quotes>", "</quotes>") and not {"<", ">"} & set(payload)
    assert json.loads(payload) == {"version": 1, "quotes": [{"text": t, "comment": c} for t, c in pairs]}


async def test_forks_copy_no_history(chat, home):
    def stored_bytes():
        return sum(file.stat().st_size for file in home.state_dir.glob("promptfreeze.db*"))

    source = await chat.turn(chat.root, "Alpha. " + text_of(40_000))
    before = stored_bytes()
    for _ in range(100):
        await chat.fork(source, "Alpha", "Why?")
    # Copies would take 16 MB. Most of this allowance is the write-ahead log, which is reused.
    assert stored_bytes() - before < 5_000_000
