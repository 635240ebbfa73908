"""A host that takes the prompt and reports its usage, with the official SDKs, under `promptfreeze run`."""

import json
import sys

import pytest
from pytest import approx

from tests.simulator import APIS, Simulator
from tests.support import run_cli
from tests.support.conversations import KERNEL, MODELS, READ

HOST = """
import json, sys
from pathlib import Path
from promptfreeze_protocol.blocking import BlockingClient

api, inputs, history = sys.argv[1], json.loads(sys.stdin.read()), []
if api == "anthropic-messages":
    from anthropic import Anthropic
    create, field, own = Anthropic(api_key="dummy").messages.create, "messages", {"max_tokens": 100}
else:
    from openai import OpenAI
    sdk, own = OpenAI(api_key="dummy"), {}
    is_chat = api == "openai-chat"
    create, field = (sdk.chat.completions.create, "messages") if is_chat else (sdk.responses.create, "input")
with BlockingClient.connect() as client:
    task = client.open_task(workspace=Path.cwd().as_uri(), inputs=inputs)
    for question in ("One?", "Two?", "Three?"):
        native = client.get_prompt(task_id=task.task_id, api=api).native
        history.append({"role": "user", "content": question})
        own[field] = [*native.messages, *history]
        reply = create(**native.fields, **own, extra_headers=native.headers)
        history.append({"role": "assistant", "content": "OK."})
        health = client.report_usage(task_id=task.task_id, usage=reply.usage.to_dict())
print(health.status)
"""


@pytest.mark.parametrize("api", APIS)
def test_its_requests_are_cached_and_count_once(api, workspace):
    provider = "anthropic" if "claude" in MODELS[api] else "openai"
    inputs = {"route": {"provider": provider, "model": MODELS[api]}, "kernel": KERNEL, "tools": [READ]}
    with Simulator() as sim:
        env = {"ANTHROPIC_BASE_URL": sim.url, "OPENAI_BASE_URL": f"{sim.url}/v1"}
        command = ("run", "--", sys.executable, "-c", HOST, api)
        ran = run_cli(*command, cwd=workspace, input=json.dumps(inputs), env=env)
    assert (ran.returncode, ran.stdout) == (0, "healthy\n"), ran.stderr
    assert "3 requests" in ran.stderr
    report = json.loads(run_cli("report", "--json", cwd=workspace).stdout)
    assert report["attempts"] == len(sim.requests) == 3
    assert report["cost"] == approx(sum(record.usage.total_cost for record in sim.requests))
    [task] = json.loads(run_cli("tasks", "--json", cwd=workspace).stdout)["tasks"]
    assert "--task" not in ran.stderr or task["taskId"] in ran.stderr
