"""Edits, retries and rewinds where a compaction lies in their way, and a thread that is over its budget."""

import pytest

from tests.simulator import ANTHROPIC, Reply, ToolCall, text_of
from tests.support import write_config
from tests.support.conversations import MODELS, refusal


async def compact(chat, summary="The gist.", **options):
    await chat.call("commitCompaction", summary=summary, **options)


@pytest.mark.parametrize("summaries", [["The gist."], ["The gist.", "More of it."]])
@pytest.mark.parametrize("method", ["retryTurn", "editLatestTurn"])
async def test_a_compaction_survives_redoing_the_turn_that_it_kept(claude, method, summaries):
    await claude.turn("An old question.")
    keep_from = (await claude.say("The question.")).id
    for summary in summaries:
        await compact(claude, summary, keepFromMessageId=keep_from)
        keep_from = (await claude.thread()).messages[-1].id
    await claude.generate("A poor answer.")
    is_edit = method == "editLatestTurn"
    await claude.call(method, **({"content": "A better question."} if is_edit else {}))
    await claude.generate()
    sent = claude.last.text
    assert all(summary in sent for summary in summaries)
    assert "An old question." not in sent and "A poor answer." not in sent
    assert ("A better question." in sent, "The question." in sent) == (is_edit, not is_edit)


async def test_a_turn_that_a_summary_replaced_is_retried_from_it_and_cannot_be_edited(claude):
    await claude.say("The question.")
    await compact(claude)
    await claude.generate("A poor answer.")
    before = claude.last.text
    assert (await refusal(claude.call("editLatestTurn", content="Other."))).reason == "unknown_message"
    await claude.call("retryTurn")
    await claude.generate()
    assert claude.last.text == before


async def test_a_retry_brings_back_the_question_of_an_answer_that_a_compaction_kept(claude):
    await claude.turn("An old question.")
    await compact(claude, keepFromMessageId=(await claude.turn("The question.", "A poor answer.")).id)
    await claude.call("retryTurn")
    await claude.generate()
    sent = claude.last.text
    assert "The gist." in sent and "The question." in sent
    assert "A poor answer." not in sent and "An old question." not in sent


async def test_undoing_a_compaction_also_cancels_its_rebuild(claude, workspace):
    answer = await claude.turn()
    (workspace / "AGENTS.md").write_text("A new rule.")
    await compact(claude)
    assert (await claude.task()).snapshot.due == "post_compaction"
    await claude.call("rewindThread", messageId=answer.id)
    await claude.turn()
    assert claude.last.extends(claude.sim.requests[0])


async def test_an_answer_that_passes_the_budget_leaves_a_way_on(claude, home):
    write_config(
        home,
        f'[routes.small]\nprovider = "anthropic"\nmodel = "{MODELS[ANTHROPIC]}"\n'
        f'base_url = "{claude.sim.url}"\nfacts.input_budget_tokens = 9000\n',
    )
    await claude.update(route="small")
    await claude.turn("Look.", Reply(text_of(6_000), ToolCall("read", id="call_a")))
    assert (
        await refusal(claude.give_results("call_a", content=text_of(1_000)))
    ).reason == "input_over_budget"
    await claude.give_results("call_a", content="Too long to show.")
    assert (await refusal(claude.generate())).reason == "input_over_budget"
    await compact(claude)
    assert (await claude.generate()).status == "completed"
