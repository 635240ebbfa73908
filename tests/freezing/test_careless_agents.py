"""Random agents, forks and restarts: nothing is rejected, and the model is told all that the agent says."""

import os
import re
from collections import Counter
from random import Random

import orjson
import pytest

from promptfreeze_protocol.models.base import JsonObject
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Block, Provider, Reasoning, Reply, Reseller, ToolCall
from tests.support import write_config

from .careless import Agent
from .conftest import Rig, enabled_routes

SEEDS = range(int(os.environ.get("CARELESS_SEEDS", "4")))
TARGETS = [
    (ANTHROPIC, "claude-sonnet-5-5"),
    (ANTHROPIC, "claude-sonnet-4-6"),
    (CHAT, "claude-sonnet-4-6"),
    (CHAT, "gpt-5.6-sol"),
    (RESPONSES, "gpt-6.1-sol"),
    (RESPONSES, "gpt-5.5"),
]
MARKS = [(), ("system",), ("end",), ("system", "end"), ("tools", "every block"), ("tools", "system", "end")]
AMENDMENT = re.compile(r"(?:\n\n)?<instructions-update>(.*?)</instructions-update>", re.DOTALL)


def understood(blocks: list[Block]) -> tuple[Counter[str], dict[str, JsonObject], list[tuple[str, str]]]:
    """The instructions in force, the tools on offer, and the history, as a model would work them out."""
    lines: Counter[str] = Counter()
    tools, history = [], []
    for block in blocks:
        if block.kind == "tool":
            tools.append(orjson.loads(block.text))
        elif block.kind == "tool_addition":
            tools.append(orjson.loads(block.text)["tool"]["definition"])
        elif block.kind == "additional_tools":
            tools += orjson.loads(block.text)["tools"]
        elif block.section == "system":
            lines.update(block.text.split("\n"))
        elif block.kind != "reasoning":
            for amendment in AMENDMENT.findall(block.text):
                for heading, *changed in (part.strip().split("\n") for part in amendment.split("\n\n")[1:]):
                    (lines.update if heading.startswith("Added") else lines.subtract)(changed)
            history += [(block.role, text)] if (text := AMENDMENT.sub("", block.text)) else []
    return lines, {tool.get("function", tool)["name"]: tool for tool in tools}, history


def change(agent: Agent, random: Random, step: int) -> None:
    line, name = random.randrange(len(agent.system)), random.choice(list(agent.tools))
    match random.randrange(16):
        case 0 | 1 | 2:
            agent.system[line] = f"Today is day {step}."
        case 3:
            agent.system.insert(line, f"A new rule, number {step}.")
        case 4:
            del agent.system[line]
        case 5:
            agent.system = [f"{each} Reworded." for each in agent.system]
        case 6 | 7:
            agent.tools = dict(random.sample(list(agent.tools.items()), len(agent.tools)))
        case 8:
            agent.tools = {f"late{step}": "Came late."} | agent.tools
        case 9:
            agent.tools[name] += " Changed."
        case 10 if len(agent.tools) > 1:
            del agent.tools[name]
        case 11:
            agent.marks, agent.system_blocks = random.choice(MARKS), random.randint(1, 3)
        case 12:
            questions = [at for at, item in enumerate(agent.history) if isinstance(item.get("content"), str)]
            questions = [at for at in questions if agent.history[at]["role"] == "user"]
            del agent.history[random.choice(questions or [0]) :]


def without_reasoning(agent: Agent) -> Agent:
    """Its own request, less what only the frozen prompt makes valid."""
    plain = agent.fork()
    for item in plain.history if agent.api == ANTHROPIC else ():
        if isinstance(item["content"], list):
            item["content"] = [block for block in item["content"] if block["type"] != "thinking"]
    return plain


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("api", "model"), TARGETS)
def test_nothing_is_rejected_or_lost(rig: Rig, api: str, model: str, seed: int) -> None:
    random, judge = Random(f"{api} {model} {seed}"), Provider(reseller=Reseller())
    consent = random.choice(["", "[keep_warm]\nlong_ttl = true\n"])
    write_config(rig.home, consent + random.choice(["", *[enabled_routes(models=[model])] * 3]))
    has_ids, changed = seed % 2 == 0, 0
    agents = [Agent(api, model, marks=random.choice(MARKS), headers={"x-session-id": "0"} if has_ids else {})]
    for step in range(60):
        agent = random.choice(agents)
        if random.random() < 0.07:
            agents.append(agent := agent.fork(headers={"x-session-id": str(step + 1)} if has_ids else {}))
        if random.random() < 0.2:
            rig.restart()
        rig.clock.advance(random.choice([1, 1, 1, 1, 60, 400]))
        change(agent, random, step)
        # A note that moves would unbind the reasoning after it, whoever sent the request.
        thinks = seed % 4 < 2
        agent.note = f"The time is {step}." if not thinks and random.random() < 0.4 else None
        last = ToolCall("read", {"step": step}) if random.random() < 0.5 else f"Answer {step}."
        rig.sim.enqueue(Reply(*[Reasoning(f"Thought {step}.")] * (thinks and api != CHAT), last))

        record = rig.send(api, agent.ask(f"Question {step}. {'Some words. ' * 200}"), agent.headers)
        assert not rig.sim.rejections, step
        meant = judge.send(api, without_reasoning(agent).body())
        assert understood(record.blocks) == understood(meant.blocks), step
        assert "untouched" not in (rig.outgoing.freezing or {})
        changed += not rig.was_unchanged
        agent.hear(record)
    assert changed > 5
    assert b"Question" not in rig.stored() and b"Answer" not in rig.stored()
