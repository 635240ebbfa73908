"""Avoidable input cost on simulated conversations, beside three common ways of caching.

Run it with `python -m tests.benchmarks.cost`. Every figure is the simulator's bill, not a provider's.

The floor writes each token once, at the short TTL's price, and reads it ever after. The first table
sets each row against the floor of its own prompts. The second sets all against freeze-and-append's, so that
promptfreeze's rule for quotes and its headings count against it. Our rows run the whole daemon. Its policy
comes from the record of other conversations: each measured one is deleted before the next begins.
"""

import argparse
import asyncio
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.parts import ToolCallPart
from tests.simulator import ANTHROPIC, MODELS, Provider, Reply, ToolCall
from tests.support.costs import KEY, ROUTES, Rig, running_rig

from .cost_conversations import LAST_PAUSE_SECONDS, PACES, Conversation, conversations

Json = dict[str, Any]
REBUILD = "Rebuild each request"
APPEND = "Freeze and append, 5 minutes"
HOUR = "Freeze and append, 1 hour"
DEFAULT = "promptfreeze, default settings"
CONSENT = "promptfreeze, both consents"
SHORT_WRITE_FACTOR = 1.25


class Spent(NamedTuple):
    cost: float
    floor: float


def floor_of(talk: Conversation, sizes: list[int], model: str) -> float:
    """`sizes` are the prompt tokens of each step."""
    prices, latest, floor = MODELS[model], dict[int, int](), 0.0
    for number, (step, size) in enumerate(zip(talk.steps, sizes, strict=True)):
        parent = latest.get(step.thread, step.fork_from)
        cached = 0 if parent is None else sizes[parent]
        floor += cached * prices.read_ratio + (size - cached) * SHORT_WRITE_FACTOR
        latest[step.thread] = number
    return floor * prices.input_price / 1e6


def bill_other_agent(talks: list[Conversation], model: str, *, rebuilds: bool, ttl: str) -> Spent:
    """An agent that marks its system prompt and last two messages."""
    provider, floor = Provider(keep_prompts=False), 0.0
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    for talk in talks:
        # After each step: the history, the rules that it has been told, and the request's size.
        after: list[tuple[list[Json], str, int]] = []
        latest: dict[int, int] = {}
        for number, step in enumerate(talk.steps):
            provider.advance(step.wait)
            parent = latest.get(step.thread, step.fork_from)
            history, told = ([], step.rules) if parent is None else after[parent][:2]
            blocks: list[Json] = [{"type": "text", "text": step.text}]
            if step.is_tool_result:
                blocks = [{"type": "tool_result", "tool_use_id": f"call_{parent}", "content": step.text}]
            if step.rules != told and not rebuilds:
                blocks.append({"type": "text", "text": step.rules.removeprefix(told)})
            history = [*history, {"role": "user", "content": blocks}]
            system = talk.kernel + (step.rules if rebuilds else talk.steps[0].rules)
            body = {
                "model": model,
                "max_tokens": 8_192,
                "tools": [{"name": "run", "input_schema": {"type": "object"}}],
                "system": [{"type": "text", "text": system, **marker}],
                "messages": history[:-2] + [_marked(message, marker) for message in history[-2:]],
            }
            size = provider.send(ANTHROPIC, body).usage.prompt
            answer: list[Json] = [{"type": "text", "text": step.answer}]
            if step.calls_tool:
                answer.append({"type": "tool_use", "id": f"call_{number}", "name": "run", "input": {}})
            after.append(([*history, {"role": "assistant", "content": answer}], step.rules, size))
            latest[step.thread] = number
        floor += floor_of(talk, [size for _, _, size in after], model)
        provider.advance(LAST_PAUSE_SECONDS)
    assert not provider.rejections
    return Spent(provider.bill.input_cost, floor)


def _marked(message: Json, marker: Json) -> Json:
    *others, last = message["content"]
    return message | {"content": [*others, last | marker]}


async def converse(rig: Rig, talk: Conversation, route: str) -> tuple[str, list[int]]:
    """The task's id, and the prompt tokens of each step as the simulator counted them."""
    client, rules = rig.client, rig.workspace / "AGENTS.md"
    rules.write_text(talk.steps[0].rules)
    task = await rig.open(route, kernel=talk.kernel, tools=[{"name": "run"}])
    threads, answers, sizes = {0: task.thread_id}, [], []
    for step in talk.steps:
        await rig.wait(step.wait)
        if step.rules != rules.read_text():
            rules.write_text(step.rules)
            await client.refresh_prompt(task_id=task.task_id, strategy="append")
        if step.fork_from is not None:
            threads[step.thread] = (await client.fork_thread(message_id=answers[step.fork_from].id)).thread_id
        thread = threads[step.thread]
        if step.is_tool_result:
            [call] = [part for part in answers[-1].parts if isinstance(part, ToolCallPart)]
            await client.add_tool_results(
                thread_id=thread, results=[{"callId": call.call_id, "content": step.text}]
            )
        else:
            await client.add_message(thread_id=thread, content=step.text)
        rig.sim.enqueue(Reply(step.answer, *[ToolCall("run")] * step.calls_tool))
        answers.append(await client.generate(thread_id=thread, api_key=KEY))
        sizes.append(rig.sim.requests[-1].usage.prompt)
    await rig.wait(LAST_PAUSE_SECONDS)
    return task.task_id, sizes


async def bill_ours(known: list[Conversation], talks: list[Conversation], route: str) -> dict[str, Spent]:
    async def measure() -> Spent:
        before, floor = rig.sim.bill.input_cost, 0.0
        for talk in talks:
            task_id, sizes = await converse(rig, talk, route)
            floor += floor_of(talk, sizes, ROUTES[route][1])
            await rig.client.delete_task(task_id=task_id)
        return Spent(rig.sim.bill.input_cost - before, floor)

    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace").resolve()
        workspace.mkdir()
        async with running_rig(Home.at(Path(folder, "home")), workspace, keep_prompts=False) as rig:
            spent = {DEFAULT: await measure()}
            for talk in known:
                await converse(rig, talk, route)
            await rig.configure(pings=True, long_ttl=True)
            spent[CONSENT] = await measure()
            assert not rig.sim.rejections
    return spent


def bill_all(pace: str, route: str, count: int, first_seed: int) -> dict[str, Spent]:
    known = conversations(pace, range(first_seed, first_seed + count))
    talks = conversations(pace, range(first_seed + count, first_seed + 2 * count))
    model = ROUTES[route][1]
    return {
        REBUILD: bill_other_agent(talks, model, rebuilds=True, ttl="5m"),
        APPEND: bill_other_agent(talks, model, rebuilds=False, ttl="5m"),
        HOUR: bill_other_agent(talks, model, rebuilds=False, ttl="1h"),
        **asyncio.run(bill_ours(known, talks, route)),
    }


def print_shares(title: str, shares: dict[str, list[float]]) -> None:
    rows = {title: list(PACES)} | {name: [f"{share:.2%}" for share in row] for name, row in shares.items()}
    for target, other, factor in (("half of 5 minutes", APPEND, 0.5), ("the blanket hour", HOUR, 1)):
        pairs = zip(shares[CONSENT], shares[other], strict=True)
        rows[f"Target: at most {target}"] = [
            "met" if ours <= factor * its else "MISSED" for ours, its in pairs
        ]
    print()
    for name, cells in rows.items():
        print(f"{name:<44}" + "".join(f"{cell:>9}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--route", choices=["claude", "older-claude"], default="claude")
    parser.add_argument("--conversations", type=int, default=20, help="measured; as many make the record")
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    bill_pace = partial(bill_all, route=options.route, count=options.conversations, first_seed=options.seed)
    with ProcessPoolExecutor(len(PACES)) as pool:
        bills = list(pool.map(bill_pace, PACES))
    print(f"Simulated: {ROUTES[options.route][1]}, {options.conversations} conversations at each pace")
    print_shares(
        "Avoidable cost, as a share of the floor",
        {name: [bill[name].cost / bill[name].floor - 1 for bill in bills] for name in bills[0]},
    )
    print_shares(
        "The same, counting the tokens that we add",
        {name: [bill[name].cost / bill[APPEND].floor - 1 for bill in bills] for name in bills[0]},
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
