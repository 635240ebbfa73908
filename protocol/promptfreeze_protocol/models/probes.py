"""Verifying that a route caches."""

from .base import Model, Params


class PlanProbeParams(Params):
    route: str


class ProbePlan(Model):
    requests: int


class ProbeRouteParams(PlanProbeParams):
    api_key: str | None = None


class ProbeResult(Model):
    passed: bool
