"""Where a request goes, and with which headers."""

import re

from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RequestParams

_BETA = re.compile(r"[\w.,-]+", re.ASCII)


def request_url(base_url: str, path: str) -> str:
    base, mark, query = base_url.partition("?")
    if path.startswith("/v1/"):
        # Anthropic's base URL has no version, but people add the one that OpenAI's has.
        base = base.removesuffix("/v1")
    return base + path + mark + query


def request_headers(route: Route, params: RequestParams) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if route.api == "anthropic-messages":
        headers["anthropic-version"] = route.facts.anthropic_version
        if params.betas:
            if not all(map(_BETA.fullmatch, params.betas)):
                raise Refusal(Reason.INVALID_PARAMS, "A name in betas takes only letters, digits and dashes.")
            headers["anthropic-beta"] = ",".join(sorted(set(params.betas)))
    return headers


def auth_headers(route: Route, key: str | None) -> dict[str, str]:
    name = route.facts.key_header
    return {name: f"Bearer {key}" if name == "authorization" else key} if key else {}
