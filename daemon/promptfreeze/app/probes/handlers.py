"""`planProbe` and `probeRoute`."""

from collections.abc import Callable
from math import ceil

from attrs import define, evolve, field

from promptfreeze.adapters.http import Sender, key_failure
from promptfreeze.adapters.store.database import Database
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.calls import Call
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.publisher import Publisher
from promptfreeze.core.cache.pricing import bill
from promptfreeze.core.hashing import digest_json
from promptfreeze.core.probes.verdicts import Inconclusive
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import PROGRESS
from promptfreeze_protocol.models.probes import (
    PlanProbeParams,
    ProbeCheck,
    ProbePlan,
    ProbeResult,
    ProbeRouteParams,
    ProbeVerdict,
    QualityCase,
)

from .requests import Requester, Target
from .run import ProbeRun, Setup

_TTL_SHARE = 0.9


@define
class ProbeHandlers:
    _clock: Callable[[], float]
    _db: Database
    _sender: Sender
    _config: UserConfig
    _ledger: Ledger
    _routes: RouteBook
    _publisher: Publisher
    running: int = field(init=False, default=0)

    async def plan(self, call: Call, params: PlanProbeParams) -> ProbePlan:
        return self._plan(params, self._set_up(params))

    async def probe(self, call: Call, params: ProbeRouteParams) -> ProbeResult:
        setup = self._set_up(params, params.api_key, params.compare_api_key)
        plan, route = self._plan(params, setup), setup.candidate.route
        if params.plan_id not in (None, plan.plan_id):
            message = "The route changed after the probe was planned, so nothing was sent. Plan it again."
            raise Refusal(Reason.INVALID_PARAMS, message)
        for target in (setup.candidate, setup.standard):
            if failure := key_failure(target.route, target.key):
                raise Refusal(failure.reason, failure.detail)
        with self._db.transaction():
            self._routes.probes.note_start(route.endpoint, self._clock())

        def tell(check: ProbeCheck) -> None:
            if params.partial_result_token is not None:
                call.client.notify(PROGRESS, {"token": params.partial_result_token, "value": check.to_wire()})

        spec = self._config.current.routes[params.route]
        requester = Requester(
            self._sender, call.client.network, self._config.current.stall_seconds, plan.max_cost
        )
        run = ProbeRun(setup, requester, self._clock, tell)

        def result(verdict: ProbeVerdict, reason: str | None, summary: str) -> ProbeResult:
            return ProbeResult(
                verdict=verdict,
                reason=reason,
                summary=summary,
                # The config may have changed meanwhile: the result is about the endpoint that was probed.
                route=self._routes.resolve_spec(spec, params.route).info(),
                checks=run.checks,
                requests=requester.requests,
                cost=requester.cost,
            )

        call.step_aside()
        self.running += 1
        try:
            evidence = await run.evidence()
        except Inconclusive as stopped:
            return result("inconclusive", stopped.reason, stopped.summary)
        finally:
            self.running -= 1

        def change() -> ProbeResult:
            self._routes.learn(setup.candidate.route, evidence)
            self._db.after_commit(self._publisher.publish_all)
            return result(
                "refused" if evidence.refusal else "passed", evidence.refusal, evidence.info().summary
            )

        return call.commit(None, change)

    def _set_up(self, params: PlanProbeParams, key: str | None = None, maker_key: str | None = None) -> Setup:

        def target(route: Route, key: str | None) -> Target:
            return Target(route, self._ledger.tariff(route, self._clock()), key)

        route = self._named(params.route)
        maker = None if params.compare_with is None else self._named(params.compare_with)
        if route.facts.caching == "none":
            raise Refusal(
                Reason.INVALID_ROUTE, f"Route {route.label} has no cache, so there is none to probe."
            )
        if maker and maker.endpoint == route.endpoint:
            message = (
                f"Route {maker.label} is the endpoint under test. Compare it with the maker's own route."
            )
            raise Refusal(Reason.INVALID_PARAMS, message)
        if params.check_ttl and not route.facts.ttl_seconds:
            message = f"Route {route.label} has no known TTL to check. Set its facts.ttl_seconds."
            raise Refusal(Reason.INVALID_PARAMS, message)
        return Setup(
            candidate=target(evolve(route, rollout="enabled", dropped_fields=()), key),
            maker=target(maker, maker_key) if maker else None,
            wait_seconds=_TTL_SHARE * (route.facts.ttl_seconds or 0) if params.check_ttl else 0,
            cases=params.cases,
        )

    def _named(self, name: str) -> Route:
        if members := self._config.current.route_groups.get(name):
            raise Refusal(Reason.INVALID_ROUTE, f"{name!r} is a group. Name one of: {', '.join(members)}.")
        return self._routes.resolve(name)

    def _plan(self, params: PlanProbeParams, setup: Setup) -> ProbePlan:
        routes, (usual, most) = self._routes, setup.sends()
        route, cost = routes.resolve(params.route), bill(*((1, to.most_cost(prompt)) for to, prompt in most))
        max_cost = None if cost is None else ceil(cost * 100) / 100
        evidence = routes.evidence(route)
        ends = [(to.route.endpoint, to.route.facts.proxy) for to in (setup.candidate, setup.standard)]
        return ProbePlan(
            plan_id=digest_json([ends, len(most), max_cost, *map(QualityCase.to_wire, params.cases)])[:16],
            route=route.info(),
            compare_with=setup.maker.route.info() if setup.maker else None,
            requests=len(usual),
            max_requests=len(most),
            max_cost=max_cost,
            wait_seconds=setup.wait_seconds,
            last_probe=evidence.info() if evidence else None,
        )
