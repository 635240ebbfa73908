"""What is read from a request, and what the daemon makes of it."""

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from promptfreeze.observe.fingerprint import read_prompt
from promptfreeze.observe.identity import read_purpose, read_speaker
from promptfreeze.providers.apis import PATH_ENDINGS, api_named
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.observed import MarkerPlace, ObservedAnswer, Speaker
from tests.support import Clock, in_process_daemon
from tests.support.gateway import MARKER, MODEL

NAMES = st.sampled_from(["role", "type", "content", "text", "tools", "id", "cache_control", "output"])
WORDS = st.sampled_from(["user", "system", "text", "additional_tools", "zebra", ""])
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=12,
)
FIELDS = st.sampled_from(["system", "instructions", "messages", "input", "tools", "prompt_cache_options"])
seeded = settings(derandomize=True, deadline=None, database=None)


def fingerprint(api, body):
    return read_prompt(api_named(api).read_request(body, {}))


@seeded
@given(st.sampled_from(list(PATH_ENDINGS)), st.dictionaries(FIELDS, VALUES))
def test_any_json_is_read_and_none_of_its_text_is_in_the_outline(api, body):
    prompt = fingerprint(api, body)
    assert read_purpose({}, read_speaker({}), prompt) is None
    assert b"zebra" not in orjson.dumps(prompt.outline.to_wire())


@seeded
@given(st.lists(st.tuples(st.text(min_size=1), st.booleans()), min_size=1, max_size=5), st.integers(0, 9))
def test_what_the_model_never_sees_changes_no_hash(turns, noise):
    plain = {"system": "Rules", "messages": [{"role": "user", "content": text} for text, _ in turns]}
    noisy = {
        "metadata": {"user_id": noise},
        "tools": [{"name": "late", "defer_loading": True}],
        "system": [
            {"type": "text", "text": text} for text in (f"x-anthropic-billing-header: {noise}", "Rules")
        ],
        "messages": [
            {
                "id": noise,
                "internal_chat_message_metadata_passthrough": {"create_time": noise},
                "content": [{"type": "text", "text": text} | (MARKER if marked else {})],
                "role": "user",
            }
            for text, marked in turns
        ],
    }
    expected, found = (fingerprint("anthropic-messages", body).outline for body in (plain, noisy))
    markers = [MarkerPlace(part="messages", message=at) for at, (_, marked) in enumerate(turns) if marked]
    detail = expected.detail.model_copy(
        update={"markers": markers, "billing_line": found.detail.billing_line}
    )
    assert found == expected.model_copy(update={"marked": bool(markers), "detail": detail})


def test_a_marker_like_name_inside_a_schema_counts():
    one, other = (
        fingerprint("anthropic-messages", {"tools": [{"input_schema": {"cache_control": value}}]}).outline
        for value in (1, 2)
    )
    assert one.tools != other.tools and not one.marked


def test_opencodes_compaction_is_not_taken_for_a_title():
    headers = {"user-agent": "opencode/1"}
    for system, purpose in {
        "You are a context summarization agent.": "compaction",
        "Titles.": "side",
    }.items():
        prompt = fingerprint("anthropic-messages", {"system": system, "messages": ["Hi"]})
        assert read_purpose(headers, read_speaker(headers), prompt) == purpose


async def test_a_report_counts_once_and_an_old_session_closes_until_it_speaks(home, workspace):
    clock = Clock()
    async with in_process_daemon(home, clock), await Client.connect([workspace], home, False) as client:

        async def report(attempt_id: str, session: str) -> str:
            observed = await client.observe_request(
                attempt_id=attempt_id,
                workspace=workspace.as_uri(),
                api="anthropic-messages",
                base_url="http://127.0.0.1:1",
                model=MODEL,
                speaker=Speaker(conversation=session * 16),
                prompt=fingerprint("anthropic-messages", {"messages": ["Hi"]}).outline,
                answer=ObservedAnswer(started_at=clock()),
            )
            return observed.task_id

        old = await report("1", "a")
        assert await report("1", "a") == old
        clock.advance(86_400)
        new = await report("2", "b")
        task = await client.get_task(task_id=old)
        assert task.closed and task.cost.attempts == 1
        assert await report("3", "a") == old and not (await client.get_task(task_id=old)).closed
        await client.delete_task(task_id=new)
        assert await report("4", "b") not in (old, new)
