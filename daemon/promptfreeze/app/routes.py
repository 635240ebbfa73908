"""From a route's name or description to the route, with all that has been learned about it."""

from collections.abc import Callable

from attrs import evolve

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RouteSpec
from promptfreeze_protocol.models.tasks import Routes

from ..adapters.database import Database
from ..core.routes import Route
from ..core.settings import name_choices
from ..providers.routes import resolve_route
from .user_config import UserConfig

# After this long, a cache field that an endpoint refused is tried again.
_REFUSAL_KEPT_SECONDS = 86_400


class RouteBook:
    def __init__(self, db: Database, config: UserConfig, clock: Callable[[], float]) -> None:
        self._db = db
        self._config = config
        self._clock = clock

    def resolve(self, route: str | RouteSpec, chosen_before: str | None = None) -> Route:
        """A task keeps the member of a route group that it has `chosen_before`, and so its cache."""
        if isinstance(route, RouteSpec):
            return self._with_experience(resolve_route(route))
        config = self._config.current
        if members := config.route_groups.get(route):
            route = chosen_before if chosen_before in members and chosen_before else members[0]
        if route not in config.routes:
            known = name_choices(route, [*config.routes, *config.route_groups])
            with self._config.explaining():
                raise Refusal(
                    Reason.UNKNOWN_ROUTE, f"There is no route {route!r} in {self._config.path}. {known}"
                )
        return self._with_experience(resolve_route(config.routes[route], route))

    def listed(self) -> Routes:
        config = self._config.current
        default = config.defaults.route
        return Routes(
            routes=[self.resolve(name).info() for name in config.routes],
            default=default if isinstance(default, str) else None,
        )

    def drop_field(self, route: Route, field: str) -> None:
        sql = "INSERT OR REPLACE INTO refused_fields VALUES (?, ?, ?)"
        self._db.write(sql, route.endpoint, field, self._clock())

    def _with_experience(self, route: Route) -> Route:
        sql = "SELECT field FROM refused_fields WHERE endpoint = ? AND abs(? - at) < ? ORDER BY field"
        rows = self._db.query(sql, route.endpoint, self._clock(), _REFUSAL_KEPT_SECONDS)
        return evolve(route, dropped_fields=tuple(field for (field,) in rows)) if rows else route
