"""Turns what a host or the config says about a route into all that sending needs."""

import re
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

from attrs import evolve

from promptfreeze.core.routes import Route
from promptfreeze.providers.apis import MOST_IMITATED
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import ApiFormat, Rollout, RouteSpec

from .facts import known_facts, makes_model, overridden, provider_entry

_SECRET_IN_QUERY = re.compile(r"(?:^|&)[^=&]*(?:key|token|secret|sig|password|auth|code)[^=&]*=", re.I)
_DEFAULT_PORTS = {"http": 80, "https": 443}


def resolve_route(spec: RouteSpec, name: str | None = None) -> Route:
    """An unknown provider or model gets cautious facts, since a host may only want to report usage."""
    route = _built_in(spec.provider, spec.model, spec.api, spec.base_url, spec.rollout)
    facts = route.facts
    if overrides := getattr(spec, "facts", None):
        facts = overridden(facts, overrides)
        if facts.proxy:
            _checked_url(facts.proxy, "proxy")
    api_key_env = getattr(spec, "api_key_env", None) or route.api_key_env
    return evolve(route, name=name, facts=facts, api_key_env=api_key_env)


@lru_cache(maxsize=256)
def _built_in(
    provider: str, model: str, api: ApiFormat | None, base_url: str | None, rollout: Rollout | None
) -> Route:
    entry = provider_entry(provider)
    own_urls = entry.get("base_urls", {})
    if base_url is not None:
        base_url = _checked_url(base_url.strip(), "base URL").geturl()
    own_endpoint = base_url is None or origin(base_url) in map(origin, own_urls.values())
    if api is None and not own_endpoint and not makes_model(entry, model):
        api = entry.get("imitated_api")
    api = api or entry.get("api") or (MOST_IMITATED if base_url else None)
    base_url = base_url or own_urls.get(api)
    documented = own_endpoint and entry.get("is_maker", False)
    facts = known_facts(entry, model, api, own_endpoint=own_endpoint)
    if base_url and _is_loopback(base_url):
        facts = evolve(facts, needs_key=False)
    return Route(
        provider=provider,
        model=model,
        api=api,
        base_url=base_url,
        rollout=rollout or ("enabled" if documented else "observe"),
        verified=documented or rollout is not None,
        facts=facts,
        # The provider's usual key must not go to a third party that imitates it.
        api_key_env=entry.get("api_key_env") if own_endpoint or not facts.needs_key else None,
    )


def origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _checked_url(url: str, what: str) -> SplitResult:
    """The messages never repeat the URL, which may hold a secret."""
    try:
        scheme, host, _ = origin(url)
    except ValueError:
        scheme, host = "", None
    if scheme not in _DEFAULT_PORTS or not host or not url.isprintable() or re.search(r"[ #\\]", url):
        raise Refusal(
            Reason.INVALID_ROUTE,
            f"The route's {what} must be an http or https URL, such as https://example.com/v1.",
        )
    parts = urlsplit(url)
    if "@" in parts.netloc or _SECRET_IN_QUERY.search(parts.query):
        raise Refusal(
            Reason.INVALID_ROUTE,
            f"The route's {what} carries credentials, which would be stored and shown. Remove them.",
        )
    return parts._replace(path=parts.path.rstrip("/"))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
