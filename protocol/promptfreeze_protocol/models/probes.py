"""Verifying that a route caches."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .base import Command, Model, Open, Params
from .inputs import RouteInfo, Tool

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
    "quality_failed",
]
_Text = Annotated[str, Field(pattern=r"\S")]


class QualityCase(Params):
    """A question of the user's own, and what a right answer holds. Letter case makes no difference."""

    name: _Text = Field(max_length=100)
    prompt: _Text
    system: str = ""
    tools: list[Tool] = []
    contains: list[_Text] = []
    """The answer's text has each of these."""
    excludes: list[_Text] = []
    """It has none of these."""
    calls: str | None = None
    """The answer calls this one of `tools`."""
    max_output_tokens: int = Field(default=512, ge=1)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.contains or self.calls):
            raise ValueError("a case needs contains or calls, or an empty answer would pass")
        if self.calls and self.calls not in [tool.name for tool in self.tools]:
            raise ValueError("calls must name one of the case's tools")
        return self


class PlanProbeParams(Params):
    route: str
    """The name of a configured route."""
    check_ttl: bool = False
    """Also wait for most of the route's TTL, and see whether the prefix is still cached."""
    compare_with: str | None = None
    """A configured route to the same model at its maker: the standard for answers and cost."""
    cases: list[QualityCase] = Field(default=[], max_length=50)
    """The route must pass each of these too."""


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
