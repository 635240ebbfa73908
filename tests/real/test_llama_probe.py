"""A probe of a real cache, behind a model too small for most quality cases."""

import pytest

from tests.probes.sellers import configure
from tests.simulator import CHAT

from .llama import MODEL, llama_server

FREE = {"input": 0, "output": 0, "read": 0, "write": 0}
# Two threads spin for each other on a busy machine, and a plain CPU is slow at half-precision attention.
FLAGS = ("--threads", "1", "--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32")
# Just enough for the probe's prompts, so that the model cannot ramble for long.
CONTEXT = 3072

# On a busy machine, each cold prompt takes minutes.
pytestmark = pytest.mark.timeout(3600)


async def probe(client, home, url):
    route = {"provider": "llama.cpp", "model": MODEL, "api": CHAT, "baseUrl": f"{url}/v1", "prices": FREE}
    configure(home, local=route)
    result = await client.probe_route(route="local")
    print(result.verdict, result.reason, result.summary, result.requests, *result.checks, sep="\n")
    return result


async def test_the_server_is_enabled_although_its_model_is_weak(client, home):
    with llama_server(*FLAGS, context=CONTEXT) as url:
        result = await probe(client, home, url)
    assert (result.verdict, result.route.rollout) == ("passed", "enabled")
    assert "warning" in {check.status for check in result.checks}
