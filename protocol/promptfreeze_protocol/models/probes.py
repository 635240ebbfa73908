"""Verifying that a route caches."""

from typing import Literal

from pydantic import Field

from .base import Command, Model, Open, Params
from .inputs import RouteInfo

ProbeVerdict = Literal["passed", "refused", "inconclusive"]
ProbeRefusal = Literal[
    "usage_hidden",
    "false_hits",
    "markers_refused",
    "markers_stripped",
    "no_reuse",
    "route_drift",
    "not_cheaper",
    "data_retained",
    "quality_regressed",
]


class PlanProbeParams(Params):
    route: str
    """The name of a configured route."""
    check_ttl: bool = False
    """Also wait for most of the route's TTL, and see whether the prefix is still cached."""
    compare_with: str | None = None
    """A configured route to the same model at its maker: the standard for answers and cost."""


class LastProbe(Model):
    at: float
    refusal: Open[ProbeRefusal] | None = None
    """Absent after a pass."""
    summary: str


class ProbePlan(Model):
    plan_id: str
    route: RouteInfo
    compare_with: RouteInfo | None = None
    requests: int
    """If every check passes at its first try."""
    max_requests: int
    max_cost: float | None = None
    """The probe stops rather than spend more. Absent where a price is unknown."""
    wait_seconds: float = 0
    last_probe: LastProbe | None = None


class ProbeRouteParams(PlanProbeParams, Command):
    api_key: str | None = Field(default=None, repr=False)
    compare_api_key: str | None = Field(default=None, repr=False)
    """Goes only to the `compareWith` route."""
    plan_id: str | None = None
    """Of the plan that the user agreed to. If the config has changed that plan, nothing is sent."""
    partial_result_token: str | int | None = None
    """Each `ProbeCheck` is also sent by `$/progress`, as soon as it is known."""


class ProbeCheck(Model):
    name: str
    status: Open[Literal["passed", "failed", "warning"]]
    """A warning does not count against the route."""
    summary: str


class ProbeResult(Model):
    verdict: Open[ProbeVerdict]
    """An inconclusive probe changes nothing."""
    reason: str | None = None
    """Why the route was refused; or `price_unknown`, `over_budget` or a failed request's reason."""
    summary: str
    route: RouteInfo
    """As it is after the probe."""
    checks: list[ProbeCheck]
    requests: int
    cost: float | None = None
