"""One agent step beside the official SDK, the daemon's memory, and what a fork costs."""

import asyncio
import json
import sqlite3
import statistics
from contextlib import closing

import anthropic
import psutil

from tests.support import StdioPeer

from .scene import Ratio, Scene, conversation, prose, scene, timed, tools, write_inputs


async def step_beside_sdk(size: int, rounds: int = 100) -> tuple[Ratio, Ratio]:
    """Ours is `generate` plus `addToolResults`: from the Python client, and through the relay.

    The SDK sends the same request, and reads the same stream.
    """
    async with scene() as at:
        direct_thread, relayed_thread = await _thread_of(at, size), await _thread_of(at, size)
        body = json.loads((await at.client.prepare_request(thread_id=direct_thread)).body)
        relay = await StdioPeer.start(env=at.environment)
        await relay.initialize(initializationOptions={"editorFeatures": False})

        async def relayed_step() -> None:
            thread = {"threadId": relayed_thread}
            answer = await relay.call("promptfreeze/generate", thread | {"apiKey": "key"})
            results = [{"callId": answer["parts"][-1]["callId"], "content": "Done."}]
            await relay.call("promptfreeze/addToolResults", thread | {"results": results})

        ratios = []
        with anthropic.Anthropic(base_url=at.server_url, api_key="key") as client:
            for step in (lambda: _step(at, direct_thread), relayed_step):
                ours, sdk = [], []
                for _ in range(rounds):
                    ours.append(await timed(step()))
                    sdk.append(await timed(lambda: list(client.messages.create(**body))))
                ratios.append(Ratio.of(ours[5:], sdk[5:]))
        await relay.close()
        return ratios[0], ratios[1]


async def resident_megabytes(size: int = 1_000_000) -> float:
    async with scene() as at:
        thread_id = await _thread_of(at, size)
        for _ in range(20):
            await _step(at, thread_id)
        return psutil.Process(at.client.server.pid).memory_info().rss / 1e6


async def fork_cost(size: int, forks: int = 1_000) -> tuple[float, float]:
    """The median time of a fork with a quote and a question, and the bytes that each adds to the store."""
    async with scene() as at:
        source = await at.client.generate(thread_id=await _thread_of(at, size), api_key="key")
        before, fork = _stored_bytes(at), {"anchor": {"exact": "**look**"}, "first_turn": {"content": "Why?"}}
        times = [await timed(at.client.fork_thread(message_id=source.id, **fork)) for _ in range(forks)]
        return statistics.median(times), (_stored_bytes(at) - before) / forks


async def _thread_of(at: Scene, size: int) -> str:
    write_inputs(at.workspace, rules=5, skills=10)
    inputs = {"kernel": prose(10_000), "tools": tools(20)}
    task = await at.client.open_task(workspace=at.workspace.as_uri(), inputs=inputs)
    await at.client.import_messages(
        thread_id=task.thread_id, messages=conversation(max(size - 50_000, 5_000))
    )
    return task.thread_id


async def _step(at: Scene, thread_id: str) -> None:
    [call] = (await at.client.generate(thread_id=thread_id, api_key="key")).tool_calls
    await at.client.add_tool_results(
        thread_id=thread_id, results=[{"callId": call.call_id, "content": "Done."}]
    )


def _stored_bytes(at: Scene) -> int:
    with closing(sqlite3.connect(at.home.state_dir / "promptfreeze.db")) as db:
        return db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


async def main() -> None:
    for size, rounds in ((80_000, 100), (800_000, 100), (8_000_000, 25)):
        direct, relayed = await step_beside_sdk(size, rounds)
        print(f"Step at {size // 1000:,} kB, against the Anthropic SDK: {direct}")
        print(f"  through the relay: {relayed}")
    print(f"Daemon with a 1 MB conversation: {await resident_megabytes():.0f} MB resident")
    for size in (60_000, 1_000_000, 10_000_000):
        milliseconds, stored = await fork_cost(size)
        print(f"Fork of a {size // 1000:,} kB thread: {milliseconds:.2f} ms, {stored:,.0f} bytes stored")


if __name__ == "__main__":
    asyncio.run(main())
