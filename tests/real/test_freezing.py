"""`--freeze` before real agents, whose scripts are in frozen_sessions.py, and before a real cache."""

import aiohttp
import pytest

from tests.freezing.careless import Agent
from tests.freezing.conftest import PATHS
from tests.simulator import APIS
from tests.support import write_config
from tests.support.gateway import RunningGateway, all_headers, reasons, recorded

from .agents import claude_code, codex, opencode, run_session
from .llama import MODEL, llama_server

SHELVES = [f"Shelf {number} holds the books of aisle {number % 7}." for number in range(50)]
# The server matches token by token, and the template may split the last few differently.
SLACK = 8


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("agent", [opencode, claude_code, codex])
def test_agent(agent, tmp_path):
    print(run_session(agent, f"tests/real/frozen_sessions.py::test_{agent.__name__}", tmp_path))


@pytest.fixture(scope="module")
def url():
    with llama_server("--cache-ram", "0", "--threads", "1", context=2048) as base_url:
        yield base_url


@pytest.mark.parametrize("api", APIS)
async def test_a_rule_edit_reads_a_real_cache(url, client, home, workspace, api):
    write_config(
        home, f'[routes.r]\nprovider = "llama.cpp"\nmodel = "{MODEL}"\napi = "{api}"\nbase_url = "{url}/v1"'
    )
    limit = {"max_output_tokens" if "responses" in api else "max_tokens": 16}
    agent = Agent(api, MODEL, [f"Speak {api}.", *SHELVES], {}, headers={"x-session-id": api}, fields=limit)
    for option, rules in (("--freeze", ("Speak", "Whisper", "Whisper")), ("--no-freeze", ("Shout",))):
        gateway = await RunningGateway.start(url, workspace, {}, option)
        try:
            for rule in rules:
                agent.system[0], headers = f"{rule} {api}.", all_headers(agent.headers)
                body = agent.ask(f"What does shelf {len(agent.history)} hold?")
                async with aiohttp.request(
                    "POST", gateway.url + PATHS[api], headers=headers, json=body
                ) as answer:
                    assert answer.status == 200, await answer.read()
                kind = {"type": "message"} if "responses" in api else {}
                agent.history.append({**kind, "role": "assistant", "content": "Books."})
        finally:
            await gateway.stop()
    [(_, attempts)] = await recorded(client, 4)
    first, edited, later, unfrozen = (attempt.usage for attempt in attempts)
    print(api, [(attempt.usage.read_tokens, attempt.usage.prompt_tokens) for attempt in attempts])
    assert (
        edited.read_tokens >= first.prompt_tokens - SLACK
        and later.read_tokens >= edited.prompt_tokens - SLACK
    )
    assert unfrozen.read_tokens < first.prompt_tokens / 10
    assert reasons(attempts) == ["cold_start", "hit", "hit", "system_changed"]
