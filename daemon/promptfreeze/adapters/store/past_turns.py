"""The turns that keep-warm learns from, and that the advice replays."""

import math
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter
from typing import Any

from promptfreeze.core.cache.keep_warm import REPLAYED_TURNS
from promptfreeze.core.cache.pauses import PastTurn, TurnSource

OWN_SOURCES = ("generate", "host", "gateway")
"""Those that keep-warm can act on."""
OTHER_SOURCES = ("reported", "transcript")
# Searching a stored record's bytes is several times quicker than parsing it, and damage cannot fail it.
SUBSCRIBED_TASKS = """SELECT task_id FROM accounts WHERE instr(record, CAST('"subscription":true' AS BLOB))"""
_TURNS = """
    SELECT route_id, agent, can_choose_ttl, instr(footprint, CAST('"long_ttl":true' AS BLOB)) > 0, task_id,
        id, stayed_seconds, coalesce(thread_id, task_id), started_at,
        iif(reason IN ('no_markers', 'below_minimum'), 0, cached_tokens),
        max(0, prompt_tokens - cached_tokens), read_tokens,
        iif(reason = 'expired', max(0, repeated_tokens - read_tokens), 0),
        -- OpenCode's transcript does not give the TTL, so a hit after a pause is not taken for luck.
        iif(?1 = 'transcript' AND agent = 'OpenCode' AND reason = 'hit', repeated_tokens, at_risk_tokens),
        source_age, in_fork
    FROM attempts WHERE source = ?1 AND purpose = 'turn' AND cached_tokens IS NOT NULL
        AND read_tokens IS NOT NULL AND route_id IS NOT NULL
    ORDER BY started_at DESC, seq DESC LIMIT ?2
"""
_TASK = f"""
    SELECT CAST(workspace AS BLOB), parent_id IS NOT NULL,
        EXISTS ({SUBSCRIBED_TASKS} AND task_id = ?1),
        (SELECT json_extract(CAST(record AS TEXT), '$.provider') FROM conversations
            WHERE task_id = ?1 AND json_valid(CAST(record AS TEXT)))
    FROM tasks WHERE id = ?1
"""


def read_turns(
    query: Callable[..., list[Any]], sources: Iterable[str], waiting: Collection[str]
) -> tuple[list[PastTurn], float]:
    """Each source's latest, oldest first, and the time from which none is missing.

    `waiting` are the attempts whose sender is still there.
    """
    turns, whole_since = [], 0.0
    for source in sources:
        rows = query(_TURNS, source, REPLAYED_TURNS)
        senders: dict[tuple[object, ...], tuple[TurnSource, bytes]] = {}
        for row in reversed(rows):
            if (key := row[:5]) not in senders:
                senders[key] = _sender(query, source, *key)
            sender, workspace = senders[key]
            stayed = math.inf if row[5] in waiting else row[6] or 0.0
            turns.append(PastTurn._make((sender, *row[7:], stayed, workspace)))
        if len(rows) == REPLAYED_TURNS:
            whole_since = max(whole_since, rows[-1][8])
    return sorted(turns, key=attrgetter("started_at")), whole_since


def _sender(
    query: Callable[..., list[Any]],
    source: str,
    route_id: int,
    agent: str | None,
    can_choose_ttl: int,
    long_ttl: int,
    task_id: str,
) -> tuple[TurnSource, bytes]:
    [(workspace, is_subagent, subscription, provider)] = query(_TASK, task_id)
    flags = (bool(is_subagent), bool(subscription), bool(can_choose_ttl), bool(long_ttl))
    return TurnSource(route_id, source, agent, *flags, provider or None), workspace
