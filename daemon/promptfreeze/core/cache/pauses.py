"""Recorded turns, reduced to what pings and the TTL can change: the pauses, and the tokens written."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from attrs import Factory, define

# No cache that we know of needs a ping sooner.
SHORTEST_PAUSE_SECONDS = 200
_LONGEST_TTL_SECONDS = 12 * 3600


class TurnSource(NamedTuple):
    """What a group of turns has in common. It decides which settings reach them."""

    route_id: int
    source: str
    agent: str | None = None
    is_subagent: bool = False
    subscription: bool = False
    can_choose_ttl: bool = False
    long_ttl: bool = False
    """The TTL that they really had."""
    provider: str | None = None
    """The agent's own name for it, where a transcript gives one."""
    ttl_file: str | None = None
    """A project's or an organisation's settings that choose the TTL, and so override the user's."""


class PastTurn(NamedTuple):
    sender: TurnSource
    thread: str
    started_at: float
    tokens: int
    """What it left in the cache."""
    uncached_tokens: int
    """The rest of its prompt, for which each ping pays the full price."""
    read_tokens: int
    expired_tokens: int
    """What it would also have read, had the cache not expired."""
    at_risk_tokens: int
    """What an expiry takes. Other conversations may keep the system prompt warm."""
    source_age: float | None
    """For a fork's first turn, the age of the entry that it starts from."""
    in_fork: bool
    stayed_seconds: float
    """For how long after its start it could have been pinged."""
    workspace: bytes = b""


class Pause(NamedTuple):
    started_at: float
    seconds: float
    stayed_seconds: float
    held_tokens: int
    """What each ping reads. Zero where the next turn is another conversation's."""
    uncached_tokens: int
    wanted_tokens: int
    """What the next turn can read. Zero after a conversation's last turn."""
    was_read: bool
    in_fork: bool


@define
class Pace:
    turns: int = 0
    latest_at: float = 0.0
    written_tokens: Counter[int] = Factory(Counter)
    """Tokens that any policy must write, by the size of their prompt in thousands."""
    pauses: list[Pause] = Factory(list)
    """Oldest first."""


def summarise(turns: Iterable[PastTurn], now: float) -> dict[TurnSource, Pace]:
    """`turns` are oldest first. A pause belongs to the sender of the turn before it."""
    paces: dict[TurnSource, Pace] = defaultdict(Pace)
    latest: dict[str, PastTurn] = {}
    shared_starts: dict[tuple[TurnSource, bytes], int] = {}
    used_at: dict[tuple[TurnSource, bytes], float] = {}
    for turn in turns:
        sender, thread, started_at, tokens, _, read, expired, at_risk, age, in_fork, _, workspace = turn
        pace, reusable, place = paces[sender], read + expired, (sender, workspace)
        if before := latest.get(thread):
            if started_at - before.started_at >= SHORTEST_PAUSE_SECONDS:
                paces[before.sender].pauses.append(
                    _after(before, started_at, min(at_risk, reusable), not expired)
                )
        else:
            if age is None and not at_risk:
                # A new conversation reads the system prompt that another left, if the record shows one.
                age = started_at - used_at.get(place, started_at)
                if read:
                    shared_starts[place] = min(read, shared_starts.get(place, read))
                elif not sender.long_ttl and 300 <= age < _LONGEST_TTL_SECONDS:
                    reusable = min(tokens, shared_starts.get(place, 0))
                at_risk = reusable
            if age and age >= SHORTEST_PAUSE_SECONDS and (wanted := min(at_risk, reusable)):
                pace.pauses.append(Pause(started_at - age, age, 0, 0, 0, wanted, read >= wanted, in_fork))
        if tokens > reusable:
            pace.written_tokens[tokens // 1000] += tokens - reusable
        pace.turns += 1
        latest[thread], used_at[place], pace.latest_at = turn, started_at, started_at
    for last in latest.values():
        if now - last.started_at >= SHORTEST_PAUSE_SECONDS:
            paces[last.sender].pauses.append(_after(last, now, 0, False))
    for pace in paces.values():
        pace.pauses.sort()
    return dict(paces)


def joined(paces: Iterable[Pace]) -> Pace:
    whole = Pace()
    for pace in paces:
        whole.turns += pace.turns
        whole.written_tokens.update(pace.written_tokens)
        whole.pauses += pace.pauses
    whole.pauses.sort()
    return whole


def _after(turn: PastTurn, until: float, wanted: int, was_read: bool) -> Pause:
    seconds = until - turn.started_at
    stayed = min(seconds, turn.stayed_seconds)
    return Pause(
        turn.started_at, seconds, stayed, turn.tokens, turn.uncached_tokens, wanted, was_read, turn.in_fork
    )
