"""The time to record an attempt, and to report on 100,000 of them.

Run it with `python -m tests.benchmarks.cost_report [PAGE.html]`.
"""

import asyncio
import logging
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from promptfreeze.cli.render.report_page import render_page
from promptfreeze.core.cache.sent_request import RequestShape, SentRequest
from promptfreeze.core.routes import Route
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.usage import Usage
from tests.support.costs import running_rig

TASKS = 1_000
ATTEMPTS_EACH = 100
SECONDS_BETWEEN_TASKS = 5_000


def sendings(task_id: str, route: Route, now: float, chance: random.Random) -> Iterator[SentRequest]:
    size, system = 0, 0
    for index in range(ATTEMPTS_EACH):
        pause, rebuilds = chance.lognormvariate(3.2, 1.6), chance.random() < 0.01
        read = 0 if rebuilds or pause > (route.facts.ttl_seconds or 0) else size
        now, size, system = now + pause, (size or 8_000) + chance.randrange(100, 1_500), system + rebuilds
        usage = Usage(prompt_tokens=size, read_tokens=read, written_tokens=size - read, output_tokens=200)
        shape = RequestShape(
            *(f"{number:064}" for number in (0, system, 0)),
            "eligible",
            size,
            8_000,
            previous_attempt_id=f"{task_id}.{index - 1}" if index else None,
            breaks=("rebuild",) * rebuilds,
        )
        name = f"{task_id}.{index}"
        yield SentRequest(
            name,
            task_id,
            now,
            route,
            source="generate",
            can_ping=True,
            can_choose_ttl=True,
            request_id=name,
            shape=shape,
            usage=usage,
            raw_usage=usage.to_wire(),
        )


async def main() -> None:
    chance, recording, reporting = random.Random(1), [], []
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace").resolve()
        workspace.mkdir()
        async with running_rig(Home.at(Path(folder, "home")), workspace) as rig:
            app = rig.app
            await app.ledger.ready()
            for _ in range(TASKS):
                name = chance.choice(["claude", "claude", "older-claude", "gpt"])
                task = await rig.open(name, kernel="Be brief.")
                with app.db.transaction():
                    for sending in sendings(task.task_id, app.routes.resolve(name), rig.clock.now, chance):
                        began = time.perf_counter()
                        app.ledger.record(sending)
                        recording.append(time.perf_counter() - began)
                rig.clock.advance(chance.expovariate(1 / SECONDS_BETWEEN_TASKS))
            for _ in range(5):
                began = time.perf_counter()
                report = await rig.client.get_report()
                reporting.append(time.perf_counter() - began)
    print(f"Recording one attempt: {statistics.median(recording) * 1000:.3f} ms (median)")
    print(f"A report over {report.attempts:,} attempts: {statistics.median(reporting):.2f} s (median of 5)")
    for page in sys.argv[1:]:
        Path(page).write_text(render_page(report), encoding="utf-8")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    asyncio.run(main())
