"""The route that an observed request took, with all that has been learned about it."""

from promptfreeze.app.routes import RouteBook
from promptfreeze.core.config import Config
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.observed import route_taken
from promptfreeze_protocol.models.inputs import ApiFormat


def observed_route(routes: RouteBook, config: Config, api: ApiFormat, base_url: str, model: str) -> Route:
    return route_taken(routes.resolve, config, api, base_url, model)
