"""The route that another program's request took."""

from collections.abc import Callable

from promptfreeze.core.config import Config
from promptfreeze.core.redaction import redacted_url
from promptfreeze.core.routes import Route
from promptfreeze.providers.apis import api_named
from promptfreeze_protocol.models.inputs import ApiFormat, RouteSpec

from .facts import maker_of, provider_entry
from .routes import origin

_OTHERS_WITH_OWN_ENDPOINTS = ("deepseek", "gemini", "openrouter")


def route_taken(
    resolve: Callable[[str | RouteSpec], Route], config: Config, api: ApiFormat, base_url: str, model: str
) -> Route:
    """A configured route to the same place comes first, for the user's prices and facts."""
    maker = maker_of(model) or api_named(api).maker
    spec = RouteSpec(provider=maker, model=model, api=api, base_url=base_url)
    route = resolve(spec)
    for name, configured in config.routes.items():
        if configured.model == model and _place(named := resolve(name)) == _place(route):
            return named
    for name in _OTHERS_WITH_OWN_ENDPOINTS:
        if origin(route.base_url or "") in map(origin, provider_entry(name)["base_urls"].values()):
            return resolve(spec.model_copy(update={"provider": name}))
    return route


def _place(route: Route) -> tuple[str | None, str]:
    return route.api, redacted_url(route.base_url or "").removesuffix("/v1")
