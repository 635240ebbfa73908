"""Misses that only an agent that builds its own requests can cause. A compiled request never has them."""

from typing import Any

import pytest
from attrs import evolve
from pytest import approx

from promptfreeze.core.cache.sent_request import RequestShape, SentRequest
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.inputs import RouteSpec
from promptfreeze_protocol.models.usage import Diagnosis
from tests.simulator import ANTHROPIC, text_of
from tests.support.costs import READ, WRITE, Rig

MARKER = {"cache_control": {"type": "ephemeral"}}
ROUTE = resolve_route(RouteSpec(provider="anthropic", model="claude-sonnet-5-5"), None)
SHAPE = RequestShape("tools", "system", "params", "eligible", estimated_tokens=9_000, kernel_tokens=5_000)


def request(tool: str = "read", system: str = "A", first: str = "A") -> dict[str, Any]:
    return {
        "model": ROUTE.model,
        "max_tokens": 10,
        "tools": [
            {"name": tool, "description": text_of(2_000), "input_schema": {"type": "object"}, **MARKER}
        ],
        "system": [{"type": "text", "text": system * 12_000, **MARKER}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": first * 16_000, **MARKER}]}],
    }


@pytest.mark.parametrize(
    ("edit", "seen", "diagnosis", "reason", "lost"),
    [
        ({"tool": "open"}, {"tools_hash": "new", "sources": ("docs",)}, None, "tools_changed", None),
        ({"system": "B"}, {"system_hash": "new", "sources": ("CLAUDE.md",)}, None, "system_changed", 7_000),
        ({"first": "B"}, {"history_differs_at": 0}, None, "history_changed", 4_000),
        ({"system": "B"}, {}, Diagnosis(code="system_changed"), "system_changed", 7_000),
    ],
)
async def test_the_first_difference_is_named(
    rig: Rig,
    edit: dict[str, str],
    seen: dict[str, Any],
    diagnosis: Diagnosis | None,
    reason: str,
    lost: int | None,
) -> None:
    task = await rig.open()
    await rig.app.ledger.ready()
    later = evolve(SHAPE, previous_attempt_id="first", **seen)
    for name, body, shape in (("first", request(), SHAPE), ("second", request(**edit), later)):
        response: Any = rig.sim.send(ANTHROPIC, body).response
        usage = read_usage(response["usage"])
        with rig.app.db.transaction():
            rig.app.ledger.record(
                SentRequest(
                    name,
                    task.task_id,
                    rig.clock.now,
                    ROUTE,
                    source="gateway",
                    can_ping=False,
                    can_choose_ttl=False,
                    shape=shape,
                    usage=usage,
                    diagnosis=diagnosis,
                )
            )
    why = (await rig.client.list_attempts(task_id=task.task_id)).attempts[-1].explanation
    lost = lost or rig.sim.requests[0].usage.prompt
    assert (why.reason, why.lost_tokens, why.lost_cost) == (reason, lost, approx(lost * (WRITE - READ)))
    assert (why.position, why.evidence) == (later.history_differs_at, diagnosis)
    assert why.sources == list(later.sources) and all(source in why.summary for source in why.sources)
