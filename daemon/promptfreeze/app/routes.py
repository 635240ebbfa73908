"""From a route's name or description to the route, with all that has been learned about it."""

from collections.abc import Callable

from attrs import evolve
from cachetools import LRUCache

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.routes import ProbeStore, RefusedFieldStore
from promptfreeze.core.config import Config
from promptfreeze.core.probes.evidence import ProbeEvidence, rank, rolled_out
from promptfreeze.core.prompt.effective_inputs import name_choices
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RouteSpec
from promptfreeze_protocol.models.tasks import Routes

from .cache.ledger import Ledger
from .config import UserConfig

# After this long, a cache field that an endpoint refused is tried again.
_REFUSAL_KEPT_SECONDS = 86_400
# List prices have dates, so a group's cheapest member may change by itself.
_RESOLVED_KEPT_SECONDS = 1_800


class RouteBook:
    """A method that writes needs the caller's transaction."""

    def __init__(self, db: Database, config: UserConfig, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.probes = ProbeStore(db)
        self._refused = RefusedFieldStore(db)
        self._config = config
        self._ledger = ledger
        self._clock = clock
        self._resolved: LRUCache[str | RouteSpec, Route] = LRUCache(1024)
        self._resolved_with: Config | None = None
        self._good_from = self._good_until = 0.0
        db.on_rollback(self._resolved.clear)

    async def ready_for(self, route: str | RouteSpec | None) -> None:
        """Choosing from a group needs the prices, whose loading would hold up every client."""
        if isinstance(route, str) and route in self._config.current.route_groups:
            await self._ledger.ready()

    def resolve(self, route: str | RouteSpec, chosen_before: str | None = None) -> Route:
        """A task keeps the member of a route group that it has `chosen_before`, and so its cache."""
        config, now = self._config.current, self._clock()
        if config is not self._resolved_with or not self._good_from <= now < self._good_until:
            self._resolved.clear()
            self._resolved_with, self._good_from, self._good_until = config, now, now + _RESOLVED_KEPT_SECONDS
        if chosen_before and isinstance(route, str) and chosen_before in config.route_groups.get(route, ()):
            route = chosen_before
        if (known := self._resolved.get(route)) is None:
            known = self._resolved[route] = self._look_up(route, config)
        return known

    def resolve_spec(self, spec: RouteSpec, name: str | None = None) -> Route:
        route = resolve_route(spec, name)
        if spec.rollout is None and (evidence := self.evidence(route)):
            route = rolled_out(route, evidence)
        return evolve(route, dropped_fields=self._refused_fields(route))

    def listed(self) -> Routes:
        config = self._config.current
        default = config.defaults.route
        return Routes(
            routes=[self.resolve(name).info() for name in config.routes],
            default=default if isinstance(default, str) else None,
        )

    def evidence(self, route: Route) -> ProbeEvidence | None:
        found = self.probes.find(route.endpoint)
        return found if found and found.caching == route.facts.caching else None

    def learn(self, route: Route, evidence: ProbeEvidence) -> None:
        self.probes.put(route.endpoint, evidence)
        if evidence.refusal is None:
            # The probe has just tried every field, which is better evidence than an old refusal.
            self._refused.clear(route.endpoint)
            for field in route.dropped_fields:
                self.drop_field(route, field)
        self._resolved.clear()

    def drop_field(self, route: Route, field: str) -> None:
        self._refused.add(route.endpoint, field, self._clock())
        self._resolved.clear()

    def _look_up(self, route: str | RouteSpec, config: Config) -> Route:
        if isinstance(route, RouteSpec):
            return self.resolve_spec(route)
        if route in config.routes:
            return self.resolve_spec(config.routes[route], route)
        if members := config.route_groups.get(route):
            return min(map(self.resolve, members), key=self._rank)
        known = name_choices(route, [*config.routes, *config.route_groups])
        with self._config.explaining():
            raise Refusal(
                Reason.UNKNOWN_ROUTE, f"There is no route {route!r} in {self._config.path}. {known}"
            )

    def _rank(self, route: Route) -> tuple[int, float]:
        return rank(route, self._ledger.tariff(route, self._clock()), self.evidence(route))

    def _refused_fields(self, route: Route) -> tuple[str, ...]:
        """Also narrows the time for which resolved routes are good, to that in which this answer is."""
        rows, now = self._refused.of(route.endpoint), self._clock()
        for edge in (at + side * _REFUSAL_KEPT_SECONDS for _, at in rows for side in (-1, 1)):
            if edge > now:
                self._good_until = min(self._good_until, edge)
            else:
                self._good_from = max(self._good_from, edge)
        return tuple(field for field, at in rows if abs(now - at) < _REFUSAL_KEPT_SECONDS)
