"""The health table, through `reportUsage`, with each provider's own usage object."""

import logging
from collections.abc import Callable
from typing import Any

import pytest
from pytest import approx

from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Health
from tests.support.costs import Rig

Raw = Callable[[int, int], dict[str, Any]]
PROVIDERS: dict[str, tuple[dict[str, str], Raw]] = {
    "anthropic": (
        {"provider": "anthropic", "model": "claude-sonnet-5-5"},
        lambda prompt, read: {
            "input_tokens": 10,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": prompt - read - 10,
            "output_tokens": 5,
        },
    ),
    "chat": (
        {"provider": "openai", "model": "gpt-5.5", "api": "openai-chat"},
        lambda prompt, read: {
            "prompt_tokens": prompt,
            "prompt_tokens_details": {"cached_tokens": read},
            "completion_tokens": 5,
        },
    ),
    "responses": (
        {"provider": "openai", "model": "gpt-6.1-sol"},
        lambda prompt, read: {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": prompt - read},
            "output_tokens": 5,
        },
    ),
    "deepseek": (
        {"provider": "deepseek", "model": "deepseek-v4-flash"},
        lambda prompt, read: {
            "prompt_tokens": prompt,
            "prompt_cache_hit_tokens": read,
            "prompt_cache_miss_tokens": prompt - read,
            "completion_tokens": 5,
        },
    ),
    "gemini": (
        {"provider": "gemini", "model": "gemini-2.5-pro"},
        lambda prompt, read: {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": read,
            "candidatesTokenCount": 5,
        },
    ),
    "bedrock": (
        {"provider": "bedrock", "model": "global.anthropic.claude-sonnet-4-6"},
        lambda prompt, read: {
            "inputTokens": 10,
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": prompt - read - 10,
            "outputTokens": 5,
        },
    ),
}
chat = PROVIDERS["chat"][1]
NOT_IMPROVING, NEAR_CONTEXT = "cache_not_improving", "near_context_low_hit_rate"
# Each step is (prompt tokens, read tokens, the state after it). The task compacts at 100,000.
STORIES = [
    [(4_095, 0, "waiting"), (4_096, 0, "warming"), (10_000, 3_000, "healthy"), (10_000, 2_999, "warming")],
    [(10_000, 0, "warming"), (10_000, 0, "warming"), (10_000, 0, NOT_IMPROVING), (10_000, 9_000, "healthy")],
    [(10_000, read, "warming") for read in (0, 500, 1_000, 1_500, 1_500)] + [(10_000, 900, NOT_IMPROVING)],
    [(10_000, 0, "warming")] * 2 + [(10_000, 5_000, "healthy")] + [(10_000, 0, "warming")] * 2,
    [(10_000, 0, "warming")] * 2 + [(2_000, 1_900, "warming"), (10_000, 0, NOT_IMPROVING)],
    [(99_999, 50_000, "healthy"), (100_000, 89_999, NEAR_CONTEXT), (100_000, 90_000, "healthy")],
]


async def report(rig: Rig, task: Task, usage: dict[str, Any] | None, **options: Any) -> Health:
    return await rig.client.report_usage(task_id=task.task_id, usage=usage, **options)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_table(rig: Rig, provider: str) -> None:
    route, raw = PROVIDERS[provider]
    for story in STORIES:
        task = await rig.open(route, compactAtTokens=100_000)
        assert task.health.status == "waiting"
        for prompt, read, expected in story:
            health = await report(rig, task, raw(prompt, read))
            assert (health.warning_reason or health.status) == expected, (story, prompt, read)
            assert (health.status == "warning") == (health.warning_reason is not None)
        assert health.hit_rate == approx(read / prompt)
        assert health.sample_count == sum(prompt >= 4_096 for prompt, _, _ in story)
        assert (await rig.current(task)).cost.unpriced_attempts == 0


async def test_what_does_not_count(rig: Rig) -> None:
    task = await rig.open("older-gpt")
    before = await report(rig, task, chat(10_000, 9_000))
    for usage, purpose in ((chat(10_000, 0), "compaction"), (chat(10_000, 0), "side"), (None, "turn")):
        after = await report(rig, task, usage, purpose=purpose)
        assert (after.status, after.hit_rate, after.sample_count) == ("healthy", before.hit_rate, 1)


async def test_missing_counts_clear_the_evidence(rig: Rig) -> None:
    task = await rig.open("older-gpt")
    for _ in range(2):
        await report(rig, task, chat(10_000, 0))
    health = await report(rig, task, {"prompt_tokens": 10_000, "completion_tokens": 5})
    assert (health.status, health.waiting_reason) == ("waiting", "usage_unavailable")
    assert (health.hit_rate, health.sample_count) == (None, 0)
    health = await report(rig, task, chat(10_000, 0))
    assert (health.status, health.waiting_reason) == ("warming", None)


async def test_a_route_without_a_cache_is_disabled(rig: Rig) -> None:
    route = rig.route("plain", "vllm", "tiny", "openai-chat") + 'facts = { caching = "none" }\n'
    await rig.configure(route)
    task = await rig.open("plain")
    assert {(await report(rig, task, chat(10_000, 0))).status for _ in range(4)} == {"disabled"}


async def test_evidence_survives_a_restart_but_not_a_profile_switch(
    rig: Rig, caplog: pytest.LogCaptureFixture
) -> None:
    task = await rig.open("older-gpt")
    for _ in range(2):
        await report(rig, task, chat(10_000, 0))
    await rig.configure('[profiles.other]\nmode = "plan"\n')
    with caplog.at_level(logging.DEBUG, "promptfreeze.app.cache.ledger"):
        for _ in range(3):
            assert (await report(rig, task, chat(10_000, 0))).warning_reason == NOT_IMPROVING
    levels = [record.levelname for record in caplog.records if record.name == "promptfreeze.app.cache.ledger"]
    assert levels == ["DEBUG", "WARNING", "DEBUG", "DEBUG"]
    task = await rig.client.update_task(task_id=task.task_id, inputs={"profile": "other"})
    assert (task.health.status, task.health.sample_count) == ("waiting", 0)


async def test_a_finished_compaction_resets_health_and_its_request_reads_the_cache(rig: Rig) -> None:
    task = await rig.open()
    await rig.say(task, 20_000)
    assert (await rig.send(task, purpose="compaction")).explanation.reason == "hit"
    task = await rig.client.commit_compaction(thread_id=task.thread_id, summary="We said hello.")
    assert (task.health.status, task.health.sample_count) == ("waiting", 0)
    why = (await rig.say(task)).explanation
    assert (why.reason, why.lost_tokens) == ("history_changed", 0)


async def test_reported_usage_is_explained_as_far_as_it_can_be(rig: Rig) -> None:
    route, raw = PROVIDERS["anthropic"]
    task = await rig.open(route)
    await report(rig, task, raw(10_010, 0))
    await report(rig, task, raw(12_010, 10_000))
    await rig.wait(400)
    await report(rig, task, raw(13_010, 0))
    (rig.workspace / "AGENTS.md").write_text("Use tabs.\n")
    await rig.client.refresh_prompt(task_id=task.task_id)
    await report(rig, task, raw(14_010, 0))
    attempts = (await rig.client.list_attempts(task_id=task.task_id)).attempts
    assert [(attempt.explanation.reason, attempt.explanation.lost_tokens) for attempt in attempts] == [
        ("cold_start", 0),
        ("hit", 0),
        ("expired", 12_000),
        ("rebuilt", 13_000),
    ]


async def test_a_profile_switched_in_the_config_resets_health(rig: Rig) -> None:
    profiles = "[profiles.a]\n[profiles.b]\n[defaults]\nprofile = "
    await rig.configure(f'{profiles}"a"')
    task = await rig.open()
    await rig.say(task)
    await rig.say(task)
    await rig.configure(f'{profiles}"b"')
    assert (await rig.current(task)).health.status == "healthy"
    await rig.client.get_prompt(task_id=task.task_id)
    assert (await rig.current(task)).health.status == "waiting"


async def test_usage_with_its_own_route_needs_no_other(rig: Rig) -> None:
    await rig.configure(rig.route("gone", "anthropic", "claude-sonnet-5-5", "anthropic-messages"))
    task = await rig.open("gone")
    await rig.configure()
    usage = {"input_tokens": 1, "cache_read_input_tokens": 9_000, "output_tokens": 1}
    health = await rig.client.report_usage(task_id=task.task_id, usage=usage, route="claude")
    assert health.status == "healthy"
