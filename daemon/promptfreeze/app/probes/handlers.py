"""`planProbe` and `probeRoute`."""

from math import ceil

from attrs import evolve

from promptfreeze.adapters.http import key_failure
from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State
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
)

from .requests import Requester, Target
from .run import ProbeRun, Setup

_TTL_SHARE = 0.9


class ProbeCases:
    def __init__(self, state: State) -> None:
        self.running = 0
        self._state = state

    async def plan(self, call: Call, params: PlanProbeParams) -> ProbePlan:
        return self._plan(params, await self._set_up(params))

    async def probe(self, call: Call, params: ProbeRouteParams) -> ProbeResult:
        state = self._state
        setup = await self._set_up(params, params.api_key, params.compare_api_key)
        plan, route = self._plan(params, setup), setup.candidate.route
        if params.plan_id not in (None, plan.plan_id):
            message = "The route changed after the probe was planned, so nothing was sent. Plan it again."
            raise Refusal(Reason.INVALID_PARAMS, message)
        for target in (setup.candidate, setup.standard):
            if failure := key_failure(target.route, target.key):
                raise Refusal(failure.reason, failure.detail)
        with state.db.transaction():
            state.routes.probes.note_start(route.endpoint, state.clock())

        def tell(check: ProbeCheck) -> None:
            if params.partial_result_token is not None:
                call.session.notify(
                    PROGRESS, {"token": params.partial_result_token, "value": check.to_wire()}
                )

        spec = state.config.current.routes[params.route]
        requester = Requester(state.sender, state.config.current.stall_seconds, plan.max_cost)
        run = ProbeRun(setup, requester, state.clock, tell)

        def result(verdict: ProbeVerdict, reason: str | None, summary: str) -> ProbeResult:
            return ProbeResult(
                verdict=verdict,
                reason=reason,
                summary=summary,
                # The config may have changed meanwhile: the result is about the endpoint that was probed.
                route=state.routes.resolve_spec(spec, params.route).info(),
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
            state.routes.learn(setup.candidate.route, evidence)
            state.db.after_commit(self._publish_tasks)
            return result(
                "refused" if evidence.refusal else "passed", evidence.refusal, evidence.info().summary
            )

        return call.commit(None, change)

    async def _set_up(
        self, params: PlanProbeParams, key: str | None = None, maker_key: str | None = None
    ) -> Setup:
        state = self._state
        await state.ledger.ready()
        state.config.reload()

        def target(route: Route, key: str | None) -> Target:
            return Target(route, state.ledger.tariff(route, state.clock()), key)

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
        )

    def _named(self, name: str) -> Route:
        if members := self._state.config.current.route_groups.get(name):
            raise Refusal(Reason.INVALID_ROUTE, f"{name!r} is a group. Name one of: {', '.join(members)}.")
        return self._state.routes.resolve(name)

    def _plan(self, params: PlanProbeParams, setup: Setup) -> ProbePlan:
        routes, (usual, most) = self._state.routes, setup.sends()
        route, cost = routes.resolve(params.route), bill(*((1, to.most_cost(prompt)) for to, prompt in most))
        max_cost = None if cost is None else ceil(cost * 100) / 100
        evidence = routes.evidence(route)
        ends = [(to.route.endpoint, to.route.facts.proxy) for to in (setup.candidate, setup.standard)]
        return ProbePlan(
            plan_id=digest_json([ends, len(most), max_cost])[:16],
            route=route.info(),
            compare_with=setup.maker.route.info() if setup.maker else None,
            requests=len(usual),
            max_requests=len(most),
            max_cost=max_cost,
            wait_seconds=setup.wait_seconds,
            last_probe=evidence.info() if evidence else None,
        )

    def _publish_tasks(self) -> None:
        for root in self._state.workspaces.watched:
            self._state.board.workspace_changed(root)
