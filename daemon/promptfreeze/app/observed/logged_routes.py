"""The route of a request that a transcript tells of. It names a provider and a model, but no address."""

from promptfreeze.app.routes import RouteBook
from promptfreeze.core.config import Config
from promptfreeze.core.observed.matching import Conversation
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.facts import makes_model, provider_entry
from promptfreeze_protocol.models.inputs import RouteSpec

from .routes import observed_route

_MAKERS = ("anthropic", "openai", "deepseek", "gemini")


def logged_route(routes: RouteBook, config: Config, provider: str, model: str) -> Route:
    """A configured route comes first, for the user's prices and facts.

    An endpoint of the user's own is taken to be the configured one that has that model, or else to
    charge what the model's maker does.
    """
    configured = [routes.resolve(name) for name, each in config.routes.items() if each.model == model]
    entry = provider_entry(provider)
    if "facts" not in entry:
        if configured:
            return max(configured, key=lambda route: provider in (route.name, route.provider))
        entry = next((each for each in map(provider_entry, _MAKERS) if makes_model(each, model)), entry)
    route = routes.resolve(RouteSpec(provider=entry["name"], model=model))
    is_same = (
        each for each in configured if (each.provider, each.base_url) == (route.provider, route.base_url)
    )
    return next(is_same, route)


def route_of(routes: RouteBook, config: Config, conversation: Conversation) -> Route:
    if conversation.base_url:
        return observed_route(routes, config, conversation.api, conversation.base_url, conversation.model)
    return logged_route(routes, config, conversation.provider, conversation.model)
