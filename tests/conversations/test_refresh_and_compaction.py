"""When a conversation's prefix changes, and what that costs."""

from dataclasses import replace

from tests.simulator import Reasoning, Reply, ToolCall, text_of
from tests.support.conversations import READ, refusal


async def reads(chat, *steps):
    """Whether the next turn reads the kernel from the cache."""
    await chat.turn("Go on.", *steps)
    return chat.last.usage.read >= 5_000


async def fork_of(chat, message):
    return replace(chat, thread_id=(await chat.client.fork_thread(message_id=message.id)).thread_id)


async def test_a_rule_edit_waits_for_a_refresh_which_costs_one_miss(chat, workspace):
    thought = Reply(Reasoning("Hm."), "So.")
    assert [await reads(chat, thought), await reads(chat, thought)] == [False, True]
    (workspace / "AGENTS.md").write_text("Be brief.")
    assert (await chat.task()).freshness.status == "stale"
    assert await reads(chat) and "Be brief." not in chat.last.text
    await chat.refresh()
    assert [await reads(chat, thought), await reads(chat), await reads(chat)] == [False, True, True]
    assert "Be brief." in chat.last.text and not chat.sim.rejections


async def test_an_appended_refresh_costs_no_miss_and_a_rebuild_folds_it_in(chat, workspace):
    await chat.turn("Read.", ToolCall("read", id="call_a"))
    first = chat.last
    (workspace / "AGENTS.md").write_text("Be brief.")
    assert (await chat.refresh("append")).freshness.status == "fresh"
    await chat.give_results("call_a")
    await chat.generate()
    assert chat.last.extends(first) and chat.last.usage.read >= 5_000
    assert await reads(chat) and chat.last.text.count("Be brief.") == 1
    await chat.refresh()
    await chat.turn()
    assert chat.last.text.count("Be brief.") == 1 and "Be brief." in chat.last.text.partition("Read.")[0]


async def test_a_capability_change_is_stale_and_unseen_until_a_refresh(chat):
    await chat.update(tools=[READ, READ | {"name": "browse", "requires": "browser"}])
    await chat.refresh()
    await chat.turn()
    assert (await chat.update(runtime={"browser": True})).freshness.status == "stale"
    assert await reads(chat) and b"browse" not in chat.last.raw
    await chat.refresh()
    await chat.turn()
    assert b"browse" in chat.last.raw


async def test_a_compaction_reads_the_cache_and_keeps_the_kernel(chat):
    await chat.turn(text_of(3_000), "An answer.")
    turn = chat.last
    summary = await chat.generate("The summary.", purpose="compaction")
    assert chat.last.extends(turn) and chat.last.usage.read >= 8_000
    assert chat.last.body["tools"] == turn.body["tools"] and len((await chat.thread()).messages) == 2

    await chat.call("commitCompaction", summary=summary.text)
    await chat.say()
    request = await chat.prepare()
    await chat.send(request)
    assert request.manifest.breaks == ["compaction"] and chat.last.usage.read >= 5_000
    assert "The summary." in request.body and "An answer." not in request.body


async def test_a_pending_mode_switch_does_not_cost_a_compaction_its_cache(claude):
    await claude.turn()
    turn = claude.last
    await claude.update(mode="plan", kernel="Plan only.")
    await claude.generate(purpose="compaction")
    assert claude.last.extends(turn)
    await claude.turn()
    assert "Plan only." in claude.last.text and (await claude.task()).snapshot.reason == "mode_switch"


async def test_a_compaction_discards_a_prepared_request(claude):
    await claude.say()
    request = await claude.prepare()
    await claude.call("commitCompaction", summary="So far.")
    assert (await refusal(claude.send(request))).reason == "unknown_request"
    assert "So far." in (await claude.prepare()).body


async def test_a_kept_result_keeps_its_call(chat):
    await chat.turn("Read.", Reply(Reasoning("Hm."), ToolCall("read", id="call_a")))
    assert (await refusal(chat.call("commitCompaction", summary="x"))).reason == "calls_pending"
    await chat.give_results("call_a")
    result = (await chat.thread()).messages[-1]
    await chat.call("commitCompaction", summary="So far.", keepFromMessageId=result.id)
    await chat.generate()
    assert "call_a" in chat.last.text and "Read." not in chat.last.text


async def test_a_compaction_that_keeps_the_last_answer_leaves_nothing_to_send(claude):
    answer = await claude.turn()
    await claude.call("commitCompaction", summary="So far.", keepFromMessageId=answer.id)
    assert (await refusal(claude.generate())).reason == "nothing_to_send"
    assert (await claude.turn()).status == "completed"


async def test_a_compaction_brings_the_prompt_up_to_date(claude, workspace):
    await claude.turn()
    (workspace / "AGENTS.md").write_text("Be brief.")
    await claude.call("commitCompaction", summary="So far.")
    await claude.turn()
    task = await claude.task()
    assert (task.snapshot.reason, task.freshness.status) == ("post_compaction", "fresh")
    assert "Be brief." in claude.last.text


async def test_that_rebuild_lapses_for_another_warm_thread(claude, workspace):
    fork = await fork_of(claude, await claude.turn())
    await fork.turn()
    (workspace / "AGENTS.md").write_text("Be brief.")
    await claude.call("commitCompaction", summary="So far.")
    assert [await reads(claude), await reads(fork), await reads(claude)] == [True] * 3
    task = await claude.task()
    assert (task.snapshot.reason, task.freshness.status) == ("task_start", "stale")


async def test_amendments_keep_their_order_when_a_compaction_drops_the_first(claude, workspace):
    await (await fork_of(claude, await claude.turn())).turn()
    for rule in ("Use tabs.", "Use spaces."):
        (workspace / "AGENTS.md").write_text(rule)
        await claude.refresh("append")
        kept = await claude.say()
        await claude.generate()
    await claude.call("commitCompaction", summary="So far.", keepFromMessageId=kept.id)
    await claude.turn()
    amendments = [each.text for each in (await claude.client.get_prompt(task_id=claude.task_id)).amendments]
    assert [block.text for block in claude.last.blocks[-2:]] == amendments
