"""The daemon against a real server's cache, through all three APIs."""

import pytest

from promptfreeze_protocol.models.inputs import Inputs
from tests.simulator import ANTHROPIC, APIS
from tests.support.conversations import PDF, refusal

from .llama import MODEL, llama_server

KERNEL = " ".join(f"Shelf {number} holds the books of aisle {number % 7}." for number in range(70))
# The server matches token by token, and the template may split the last few differently.
SLACK = 8


@pytest.fixture(scope="module")
def url():
    # Several threads spin while they wait for each other, which is very slow on a busy machine.
    with llama_server("--cache-ram", "0", "--threads", "1", context=2048) as base_url:
        yield base_url


@pytest.mark.parametrize("api", APIS)
async def test_only_a_refresh_costs_a_miss_and_forks_read_their_history(url, client, workspace, api):
    rule = workspace / "AGENTS.md"
    rule.write_text(f"Speak {api}. {KERNEL}")
    route = {"provider": "llama.cpp", "model": MODEL, "api": api}
    route["baseUrl"] = url if api == ANTHROPIC else f"{url}/v1"
    inputs = Inputs.model_validate({"route": route, "params": {"maxOutputTokens": 16}})
    task = await client.open_task(workspace=workspace.as_uri(), inputs=inputs)
    usages = []

    async def turn():
        """`hit`: it read the whole previous request. `miss`: under a tenth of it."""
        await client.add_message(thread_id=task.thread_id, content=f"What does shelf {len(usages)} hold?")
        answer = await client.generate(thread_id=task.thread_id)
        assert answer.text.strip()
        before = usages[-1].prompt_tokens if usages else answer.usage.prompt_tokens
        usages.append(answer.usage)
        read = answer.usage.read_tokens
        return "hit" if read >= before - SLACK else "miss" if read < before / 10 else read

    assert [await turn(), await turn()] == ["miss", "hit"]
    rule.write_text(f"Whisper {api}. {KERNEL}")
    assert (await client.get_task(task_id=task.task_id)).freshness.status == "stale"
    assert await turn() == "hit"
    await client.refresh_prompt(task_id=task.task_id)
    assert [await turn(), await turn()] == ["miss", "hit"]
    rule.write_text(f"Whisper {api}. {KERNEL}\nBe brief.")
    assert (await client.refresh_prompt(task_id=task.task_id, strategy="append")).freshness.status == "fresh"
    assert await turn() == "hit"
    print(api, [(usage.read_tokens, usage.prompt_tokens) for usage in usages])
    attempts = sorted((await client.list_attempts(task_id=task.task_id)).attempts, key=lambda a: a.started_at)
    reasons = [attempt.explanation.reason for attempt in attempts]
    assert reasons == ["cold_start", "hit", "hit", "rebuilt", "hit", "hit"]

    # Each sibling displaces the other's tail, and still finds all that they inherit.
    source = (await client.get_thread(thread_id=task.thread_id)).messages[-1]
    for question in ("Why?", "Which aisle?"):
        fork = await client.fork_thread(message_id=source.id, first_turn={"content": question})
        answer = await client.generate(thread_id=fork.thread_id)
        assert answer.usage.read_tokens >= usages[-1].prompt_tokens - SLACK
    assert (await client.get_task(task_id=task.task_id)).health.status != "warning"

    pdf = {"threadId": task.thread_id, "content": [{"type": "file", "data": PDF}]}
    assert (await refusal(client.request("addMessage", pdf))).reason == "unsupported_content"
