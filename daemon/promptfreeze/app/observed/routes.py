"""The route that an observed request took."""

from promptfreeze.app.routes import RouteBook
from promptfreeze.core.config import Config
from promptfreeze.core.redaction import redacted_url
from promptfreeze.core.routes import Route
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.catalog.facts import maker_of, provider_entry
from promptfreeze.providers.catalog.routes import origin
from promptfreeze_protocol.models.inputs import ApiFormat, RouteSpec

_OTHERS_WITH_OWN_ENDPOINTS = ("deepseek", "gemini", "openrouter")


def observed_route(routes: RouteBook, config: Config, api: ApiFormat, base_url: str, model: str) -> Route:
    """A configured route to the same place comes first, for the user's prices and facts."""
    maker = maker_of(model) or api_named(api).maker
    spec = RouteSpec(provider=maker, model=model, api=api, base_url=base_url)
    route = routes.resolve(spec)
    for name, configured in config.routes.items():
        if configured.model == model and _place(named := routes.resolve(name)) == _place(route):
            return named
    for name in _OTHERS_WITH_OWN_ENDPOINTS:
        if origin(route.base_url or "") in map(origin, provider_entry(name)["base_urls"].values()):
            return routes.resolve(spec.model_copy(update={"provider": name}))
    return route


def _place(route: Route) -> tuple[str | None, str]:
    return route.api, redacted_url(route.base_url or "").removesuffix("/v1")
