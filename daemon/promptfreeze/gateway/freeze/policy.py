"""What the config, and what the daemon last learned, allow on a route. It never asks the daemon."""

from contextlib import suppress
from typing import NamedTuple

from attrs import evolve
from cachetools import LRUCache

from promptfreeze.adapters.config_file import parse_config, read_config_text
from promptfreeze.adapters.frozen_files import FrozenFiles
from promptfreeze.core.config import Config
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.observed import route_taken
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.inputs import ApiFormat, RouteSpec


class FreezePolicy(NamedTuple):
    route: Route
    may_lengthen_ttl: bool
    """The user has consented."""
    prefers_long_ttl: bool
    pings: bool


class Policies:
    def __init__(self, home: Home, files: FrozenFiles) -> None:
        self._home, self._files = home, files
        self._text, self._config = "", Config()
        self._routes: LRUCache[tuple[str, str, str], Route] = LRUCache(64)

    def of(self, api: ApiFormat, base_url: str, model: str) -> FreezePolicy:
        config = self._current()

        def resolve(route: str | RouteSpec) -> Route:
            return (
                resolve_route(config.routes[route], route) if isinstance(route, str) else resolve_route(route)
            )

        if (key := (api, base_url, model)) not in self._routes:
            self._routes[key] = route_taken(resolve, config, *key)
        route, consent = self._routes[key], config.keep_warm
        pings = consent.pings and route.facts.can_prewarm
        # With no record to go by, pings are the smaller bet.
        prefers_long_ttl = not pings
        if hint := self._files.hint(route.endpoint):
            is_chosen = route.name is not None and config.routes[route.name].rollout is not None
            rollout = route.rollout if is_chosen else hint.rollout
            route = evolve(route, rollout=rollout, dropped_fields=hint.dropped_fields)
            prefers_long_ttl = prefers_long_ttl if hint.long_ttl is None else hint.long_ttl
        return FreezePolicy(
            route, consent.long_ttl and bool(route.facts.long_ttl_seconds), prefers_long_ttl, pings
        )

    def _current(self) -> Config:
        """A broken file leaves the last good one in force."""
        with suppress(Refusal):
            if (text := read_config_text(self._home.config_path)) != self._text:
                self._text = text
                self._config = parse_config(text)
                self._routes.clear()
        return self._config
