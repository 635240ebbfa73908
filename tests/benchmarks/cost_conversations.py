"""Seeded agent conversations: turns of tool steps, with slow tools, rule edits and forks."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from tests.simulator import text_of

# The median of a user's pause between turns, in seconds. Pauses are log-normal, with a long tail.
PACES = {"rapid": 45, "mixed": 150, "slow": 480}
PAUSE_SIGMA = 1.2
SLOW_TOOL_CHANCE = 0.02
SLOW_TOOL_SECONDS = 240
RULE_EDIT_CHANCE = 0.1
FORK_CHANCE = 0.1
KERNEL_TOKENS = 8_000
# The agent stays connected this long after a conversation's last answer, so late pings are paid for.
LAST_PAUSE_SECONDS = 14 * 3_600


@dataclass(frozen=True)
class Step:
    """One request, and what leads up to it."""

    wait: float
    thread: int
    text: str
    is_tool_result: bool
    answer: str
    calls_tool: bool
    rules: str
    fork_from: int | None = None
    """For a thread's first step: the step whose answer it branches from."""


@dataclass(frozen=True)
class Conversation:
    kernel: str
    steps: list[Step]


def conversations(pace: str, seeds: range) -> list[Conversation]:
    return [
        Conversation(f"Project {seed}. {text_of(KERNEL_TOKENS)}", list(_steps(random.Random(seed), pace)))
        for seed in seeds
    ]


def _steps(chance: random.Random, pace: str) -> Iterator[Step]:
    def around(median: float, sigma: float) -> float:
        return chance.lognormvariate(math.log(median), sigma)

    def words(median: int, sigma: float) -> str:
        return f"{chance.random():.6f} {text_of(min(8_000, round(around(median, sigma))) + 1)}"

    rules, count, threads, answers = "Keep changes small.\n", 0, 0, []
    for turn in range(chance.randint(4, 20)):
        thread, fork_from = 0, None
        if turn and chance.random() < RULE_EDIT_CHANCE:
            rules += f"Rule {turn}: {text_of(25)}\n"
        if turn and chance.random() < FORK_CHANCE:
            thread = threads = threads + 1
            fork_from = chance.choice(answers[-3:])
        tool_steps = min(20, int(chance.expovariate(1 / 5)))
        for index in range(tool_steps + 1):
            if index == 0:
                wait, text = around(PACES[pace], PAUSE_SIGMA), words(80, 0.8)
            else:
                is_slow = chance.random() < SLOW_TOOL_CHANCE
                wait, text = around(SLOW_TOOL_SECONDS if is_slow else 8, 0.7), words(450, 1.0)
            calls_tool = index < tool_steps
            answer = words(60 if calls_tool else 250, 0.6)
            yield Step(wait, thread, text, index > 0, answer, calls_tool, rules, None if index else fork_from)
            count += 1
        if thread == 0:
            answers.append(count - 1)
