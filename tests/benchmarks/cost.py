"""Avoidable input cost on real Claude Code sessions, under what `tune` advises and under simpler ways.

Run it with `python -m tests.benchmarks.cost FOLDER`, where FOLDER is `traces/` of
github.com/callanjfox/kv-cache-tester. docs/performance.md gives the method. The bill is worked out here,
block by block, and shares no code with the replay that the advice comes from.
"""

import argparse
import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from promptfreeze.core.cache import keep_warm
from promptfreeze.core.cache.pauses import PastTurn, TurnSource, summarise
from promptfreeze.core.cache.pricing import Rates, Tariff
from promptfreeze.core.cache.tuning import CLAUDE_CODE_SUBAGENT_TTL, CLAUDE_CODE_TTL, Lane, Record, Settings
from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.models.inputs import RouteSpec

from .real_sessions import Request, Session, read_session

HOUR, DAY = 3_600, 86_400
TTL, WRITE, INTERVAL = {False: 300, True: HOUR}, {False: 1.25, True: 2.0}, {False: 240, True: 3_480}
SESSIONS_A_DAY = 8
PING_COUNTS = range(25)


class Model(NamedTuple):
    name: str
    input_price: float
    """Dollars per token."""
    read: float
    """As a share of that."""
    targets: tuple[float, float]
    """Left open, and quits."""


MODELS = {
    "Sonnet 5.5": Model("claude-sonnet-5-5", 2e-6, 0.05, (0.8, 0.55)),
    "Opus 5.5": Model("claude-opus-5-5", 4e-6, 0.05, (0.8, 0.55)),
    "Sonnet 4.6": Model("claude-sonnet-4-6", 3e-6, 0.1, (1.0, 0.9)),
}


def start_of(position: int) -> float:
    return position // SESSIONS_A_DAY * DAY + position % SESSIONS_A_DAY * HOUR


def extra(requests: Sequence[Request], pings: Sequence[int], long_ttl: bool, model: Model) -> float:
    """One conversation's bill above the floor, in input tokens. `pings` follow each request."""
    total = 0.0
    for request, sent in zip(requests, pings, strict=True):
        total += sent * request.tokens * model.read
        total += (request.tokens - sum(size for _, size in request.shared)) * (WRITE[long_ttl] - WRITE[False])
        for sender, size in request.shared:
            if request.at >= requests[sender].at + pings[sender] * INTERVAL[long_ttl] + TTL[long_ttl]:
                total += size * (WRITE[long_ttl] - model.read)
    return total


def floor(sessions: Sequence[Session], model: Model) -> float:
    requests = [each for session in sessions for talk in (session.main, *session.subagents) for each in talk]
    reused = sum(size for request in requests for _, size in request.shared)
    return reused * model.read + (sum(request.tokens for request in requests) - reused) * WRITE[False]


def gaps(requests: Sequence[Request], left_open: bool) -> list[float]:
    following = [later.at - request.at for request, later in pairwise(requests)]
    return [*following, DAY if left_open else 0][: len(requests)]


def subagents(session: Session, long_ttl: bool, model: Model) -> float:
    return sum(extra(each, [0] * len(each), long_ttl, model) for each in session.subagents)


def fixed(sessions: Sequence[Session], long_ttl: bool, most: int, left_open: bool, model: Model) -> float:
    total = 0.0
    for session in sessions:
        pings = [min(most, int(gap // INTERVAL[long_ttl])) for gap in gaps(session.main, left_open)]
        total += extra(session.main, pings, long_ttl, model) + subagents(session, long_ttl, model)
    return total


def best_fixed(sessions: Sequence[Session], left_open: bool, model: Model) -> float:
    """With hindsight, and no caps."""
    options = [(False, most) for most in PING_COUNTS] + [(True, most) for most in PING_COUNTS[:8]]
    return min(fixed(sessions, long_ttl, most, left_open, model) for long_ttl, most in options)


def clairvoyant(session: Session, model: Model) -> float:
    """Pings only in a pause that they will bridge at a gain, and the better TTL for the session."""

    def under(long_ttl: bool) -> float:
        pings = [0] * len(session.main)
        for index, (request, later) in enumerate(pairwise(session.main)):
            needed = max(0, math.floor((later.at - request.at - TTL[long_ttl]) / INTERVAL[long_ttl]) + 1)
            gain = dict(later.shared).get(index, 0) * (WRITE[long_ttl] - model.read)
            pings[index] = needed if needed * request.tokens * model.read < gain else 0
        return extra(session.main, pings, long_ttl, model) + subagents(session, long_ttl, model)

    return min(under(False), under(True))


def turns_of(session: Session, start: float, left_open: bool) -> list[PastTurn]:
    """As a gateway records them, with the five-minute TTL and no pings."""
    turns = []
    for number, requests in enumerate((session.main, *session.subagents)):
        sender = TurnSource(1, "gateway", "Claude Code", is_subagent=number > 0)
        for request, gap in zip(requests, gaps(requests, left_open), strict=True):
            shared = sum(size for _, size in request.shared)
            read = sum(size for index, size in request.shared if request.at - requests[index].at < TTL[False])
            thread, counts = f"{session.number}.{number}", (request.tokens, 0, read, shared - read, shared)
            turns.append(
                PastTurn(sender, thread, start + request.at, *counts, None, False, 0 if number else gap)
            )
    return turns


def record_of(turns: list[PastTurn], now: float, model: Model) -> Record:
    route, price = resolve_route(RouteSpec(provider="anthropic", model=model.name), None), model.input_price
    tariff = Tariff(((0, Rates(price, 0, price * model.read, price * WRITE[False], price * WRITE[True])),))
    past = sorted((turn for turn in turns if turn.started_at < now), key=lambda turn: turn.started_at)
    paces = summarise(past[-keep_warm.REPLAYED_TURNS :], now)
    return Record([Lane(*each, route, tariff) for each in paces.items()], keep_warm.learned_from(paces))


def ours(
    known: Sequence[Session],
    sessions: Sequence[Session],
    left_open: bool,
    model: Model,
    settle: Callable[[Record], Settings],
) -> tuple[float, Settings]:
    """The settings are fixed before the first session. The limit on pings is chosen anew each day."""
    first = math.ceil(len(known) / SESSIONS_A_DAY) * SESSIONS_A_DAY
    turns = [turn for at, each in enumerate(known) for turn in turns_of(each, start_of(at), left_open)]
    settings = settle(record_of(turns, start_of(first), model))
    long_ttl, due = settings.long_ttls[CLAUDE_CODE_TTL], []
    for at, session in enumerate(sessions):
        if at % SESSIONS_A_DAY == 0:
            record = record_of(turns[-2 * keep_warm.REPLAYED_TURNS :], start_of(first + at), model)
            choice = keep_warm.choose(
                record.learned, record.lanes[0].tariff, record.lanes[0].facts, settings.consent
            )
        turns += turns_of(session, start_of(first + at), left_open)
        for index, (request, gap) in enumerate(zip(session.main, gaps(session.main, left_open), strict=True)):
            if most := min(choice.by_ttl[long_ttl].max_pings, int(gap // INTERVAL[long_ttl])):
                due.append((start_of(first + at) + request.at + INTERVAL[long_ttl], at, index, most))
    pings = within_caps(sessions, due, INTERVAL[long_ttl], settings.consent, model)
    long_subagents = settings.long_ttls.get(CLAUDE_CODE_SUBAGENT_TTL, False)
    total = sum(
        extra(session.main, sent, long_ttl, model) + subagents(session, long_subagents, model)
        for session, sent in zip(sessions, pings, strict=True)
    )
    return total, settings


def within_caps(
    sessions: Sequence[Session],
    due: list[tuple[float, int, int, int]],
    interval: float,
    caps: KeepWarmConfig,
    model: Model,
) -> list[list[int]]:
    """Sends each ping at its time, if both caps then allow it."""
    pings, paid, in_a_day = [[0] * len(each.main) for each in sessions], deque[tuple[float, float]](), 0.0
    heapq.heapify(due)
    while due:
        now, at, index, most = heapq.heappop(due)
        while paid and paid[0][0] <= now - DAY:
            in_a_day -= paid.popleft()[1]
        cost = sessions[at].main[index].tokens * model.read * model.input_price
        if (pings[at][index] + 1) * cost <= caps.gap_cap_usd and in_a_day + cost <= caps.daily_cap_usd:
            paid.append((now, cost))
            in_a_day += cost
            pings[at][index] += 1
            if pings[at][index] < most:
                heapq.heappush(due, (now + interval, at, index, most))
    return pings


def advised(record: Record) -> Settings:
    now = record.settings_now(KeepWarmConfig(), {})
    return steps[-1].settings if (steps := record.steps(now)) else now


def pings_alone(record: Record) -> Settings:
    return record.settings_now(KeepWarmConfig(pings=True), {})


def compare(known: Sequence[Session], sessions: Sequence[Session]) -> None:
    print(f"{len(sessions)} sessions, after a record of {len(known)} others. Avoidable cost over the floor:")
    for title, model in MODELS.items():
        least, hour = floor(sessions, model), fixed(sessions, True, 0, False, model)
        rows = {"Five-minute TTL": fixed(sessions, False, 0, False, model), "One-hour TTL": hour}
        rows["Clairvoyant"] = sum(clairvoyant(session, model) for session in sessions)
        remarks = {}
        for left_open, name, target in zip((True, False), ("left open", "quits"), model.targets, strict=True):
            rows[f"Best fixed pings, {name}"] = best_fixed(sessions, left_open, model)
            rows[f"Pings at default caps, {name}"], _ = ours(known, sessions, left_open, model, pings_alone)
            rows[row := f"As tune advises, {name}"], settings = ours(
                known, sessions, left_open, model, advised
            )
            verdict = "met" if rows[row] <= target * hour else "MISSED"
            remarks[row] = f"target {target}: {verdict}; {settings.consent}; {dict(settings.long_ttls)}"
        print(f"\n{title}")
        for name, cost in rows.items():
            print(f"  {name:<36}{cost / least:>7.1%}{cost / hour:>7.3f} of the hour  {remarks.get(name, '')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--odd", action="store_true", help="for tuning: use only the odd-numbered sessions")
    options = parser.parse_args()
    if not (sessions := [read_session(path) for path in sorted(options.folder.glob("trace_*.json"))]):
        parser.error(f"{options.folder} has no file named trace_*.json")
    odd = [session for session in sessions if session.number % 2]
    if options.odd:
        compare(odd[::2], odd[1::2])
    else:
        compare(odd, [session for session in sessions if session.number % 2 == 0])


if __name__ == "__main__":
    main()
