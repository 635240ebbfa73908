"""A host that takes only the prompt, and builds and sends its requests itself."""

import orjson
import pytest

from tests.simulator import ANTHROPIC, RESPONSES, text_of
from tests.support.conversations import KERNEL, KEY, MODELS, READ, Chat, route
from tests.support.tasks import open_task, write

HEADERS = {"x-api-key": KEY, "authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"}


def send(sim, api, native, history, **own):
    own |= {"max_tokens": 100} if api == ANTHROPIC else {}
    own["input" if api == RESPONSES else "messages"] = [*native.messages, *history]
    record = sim.send(api, orjson.dumps(dict(**native.fields, **own)).decode(), HEADERS | native.headers)
    assert record.status == 200, record.response
    return record


@pytest.mark.parametrize("has_route", [True, False])
async def test_the_native_prompt_is_sent_unchanged_and_is_cached(client, sim, workspace, api, has_route):
    inputs = {"route": route(sim, api)} if has_route else {}
    servers = {"db": [{"name": "find.rows"}]}
    task = await open_task(client, workspace, kernel=KERNEL, tools=[READ], mcpServers=servers, **inputs)
    model, history, sizes = {} if has_route else {"model": MODELS[api]}, [], []
    for turn in range(3):
        native = (await client.get_prompt(task_id=task.task_id, api=api)).native
        history.append({"role": "user", "content": text_of(2_000, f"q{turn}")})
        record = send(sim, api, native, history, **model)
        history.append({"role": "assistant", "content": "OK."})
        health = await client.report_usage(task_id=task.task_id, usage=record.response["usage"])
        sizes.append((await client.list_attempts(task_id=task.task_id)).attempts[-1].usage)
    assert len(record.body["tools"]) == 2 and b"find_rows" in record.raw and KERNEL in record.text
    assert health.status == "healthy" and sizes[2].read_tokens > sizes[1].prompt_tokens - 200


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
async def test_it_reads_what_a_generated_request_of_the_task_stored(client, sim, workspace, api):
    # A newer Claude's generated requests have the betas for late updates, and so another cache.
    model = route(sim, api, "claude-sonnet-4-6" if api == ANTHROPIC else None)
    params = {"effort": "low", "betas": ["some-beta"]}
    chat = await Chat.open(client, sim, workspace, api, route=model, params=params)
    await chat.turn()
    native = (await client.get_prompt(task_id=chat.task_id, api=api)).native
    record = send(sim, api, native, [{"role": "user", "content": "Another question."}])
    await client.report_usage(task_id=chat.task_id, usage=record.response["usage"])
    assert (await client.list_attempts(task_id=chat.task_id)).attempts[-1].usage.read_tokens >= 5_000
    assert b'"low"' in record.raw


async def test_an_unverified_route_gets_no_cache_fields(client, sim, workspace, api):
    task = await open_task(client, workspace, route=route(sim, api) | {"rollout": "observe"})
    assert "cache" not in (await client.get_prompt(task_id=task.task_id, api=api)).native.model_dump_json()


async def test_touched_paths_bring_the_rules_that_the_prompt_promises(client, workspace):
    write(workspace, ".cursor/rules/py.mdc", "---\nglobs: *.py\n---\nUse type hints.")
    nested = write(workspace, "web/AGENTS.md", "Use semicolons.")
    task = await open_task(client, workspace)

    async def rules(*paths):
        prompt = await client.get_prompt(task_id=task.task_id, touched_paths=paths)
        assert prompt.hash == task.snapshot.hash and "Use type hints." not in prompt.system
        return prompt.rules

    assert await rules() == await rules("README.md") == []
    python, web = await rules("a.py", str(workspace / "web/a.js"))
    assert "Use type hints." in python.text and "Use semicolons." in web.text
    nested.write_text("Use no semicolons.")
    same, edited = await rules("b.py", "web/b.js")
    assert same == python and edited.id != web.id
