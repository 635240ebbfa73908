"""List prices, from the data bundled with genai-prices. Nothing is fetched."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from attrs import evolve

from promptfreeze.core.cache.pricing import MILLION, Rates, Tariff
from promptfreeze.core.config import RouteConfig
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.facts import bare_model, is_bedrock_name, provider_entry
from promptfreeze_protocol.models.usage import Usage

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

# Times the input price. The library lacks OpenAI's 12-hour writes, resellers' one-hour writes and the
# surcharge for inference in one region.
_LONG_WRITE_FACTORS = {"markers": 2.0, "breakpoints": 2.5}
_REGION_FACTOR = 1.1
_NO_REGION = (None, "", "global", "not_available")
_STANDARD = (None, "", "standard", "default", "auto", "on_demand")
_OPENAI_REGION = re.compile(r"(\w+)\.api\.openai\.com")
_VERTEX_REGION = re.compile(r"[\w-]+-aiplatform\.googleapis\.com|aiplatform\.\w+\.rep\.googleapis\.com")
# Ollama's tags, OpenRouter's free copies and files of weights: the maker does not bill these.
_NOT_THE_MAKERS = re.compile(r"^(?!ft:).*:(?!\d+$)|gguf")
_LOCAL_SERVERS = ("ollama", "lmstudio")
# Prices change by the day or, off-peak, by the half hour.
_DAY, _HALF_HOUR = 86_400, 1_800


class _Listing(NamedTuple):
    model: "ModelInfo"
    period: int
    """For how many seconds a price surely holds."""


def load() -> "DataSnapshot":
    """Slow the first time."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def tariff(route: Route, configured: RouteConfig | None, at: float, usage: Usage | None = None) -> Tariff:
    """The prices at that time for the models, tier and region of that usage, with the user's own and fee."""
    model = route.model
    if usage is None:
        return _tariff(route, model, configured, at, None, None, None)
    # An alias or a deployment's name says less than the answer does, and an answer's own alias says nothing.
    if usage.model and usage.model != model and _find(route.provider, route.base_url, usage.model):
        model = usage.model
    found = _tariff(route, model, configured, at, usage.service_tier, usage.speed, usage.inference_geo)
    others = {
        step.model: _tariff(
            route,
            step.model,
            configured,
            at,
            usage.service_tier,
            None if step.kind == "advisor" else usage.speed,
            usage.inference_geo,
        )
        for step in usage.steps or ()
        if step.model and step.model != model
    }
    return evolve(found, others=tuple(others.items())) if others else found


def _tariff(
    route: Route, model: str, configured: RouteConfig | None, at: float, *variant: str | None
) -> Tariff:
    caching, place = route.facts.caching, (route.provider, route.base_url)
    listing = _find(*place, model)
    found = _listed(*place, model, caching, at - at % listing.period, *variant) if listing else Tariff()
    if configured and configured.prices:
        own = _find(*place, configured.model)
        if model == configured.model or own is None or (listing and listing.model is own.model):
            found = found.overridden(configured.prices, writes_cost_extra=caching in _LONG_WRITE_FACTORS)
    if configured and configured.fee_percent:
        found = found.with_fee(configured.fee_percent)
    return found


@lru_cache(maxsize=4096)
def _listed(
    provider: str,
    base_url: str | None,
    model: str,
    caching: str,
    at: float,
    service_tier: str | None,
    speed: str | None,
    geo: str | None,
) -> Tariff:
    listing, moment = _find(provider, base_url, model), datetime.fromtimestamp(at, UTC)
    assert listing is not None
    context = _price_context(listing.model, moment, service_tier, speed)
    factor = _region_factor(base_url, caching, geo)
    if context is None or factor is None:
        return Tariff()
    prices = listing.model.get_prices(moment, context)
    thousand_searches = prices.web_searches_kcount

    def rates(above: int) -> Rates:
        def rate(name: str, otherwise: float | None = None) -> float | None:
            listed = getattr(prices, f"{name}_mtok")
            return otherwise if listed is None else _in_tier(listed, above) * factor / MILLION

        plain = rate("input")
        return Rates(
            input=plain,
            output=rate("output"),
            read=rate("cache_read", plain),
            write=rate("cache_write", plain),
            long_write=rate("cache_write_1h", plain and plain * _LONG_WRITE_FACTORS.get(caching, 1.0)),
            web_search=None if thousand_searches is None else _in_tier(thousand_searches, above) / 1000,
        )

    starts = {tier.start for listed in vars(prices).values() for tier in getattr(listed, "tiers", ())}
    return Tariff(tuple((start, rates(start)) for start in sorted({0, *starts})))


def _price_context(model: "ModelInfo", at: datetime, tier: str | None, speed: str | None) -> Any:
    """None for a tier or speed with no listed price, which the library would price as standard."""
    wanted = {"processing" if tier == "batch" else "service_tier": tier, "speed": speed}
    context = {
        name: value.lower() for name, value in wanted.items() if value and value.lower() not in _STANDARD
    }
    is_listed = not context or any(
        variant.when == context and (variant.constraint is None or variant.constraint.active(at))
        for variant in model.price_variants or ()
    )
    return context if is_listed else None


def _region_factor(base_url: str | None, caching: str, geo: str | None) -> float | None:
    host = urlsplit(base_url or "").hostname or ""
    if region := _OPENAI_REGION.fullmatch(host):
        return _REGION_FACTOR if region[1] in ("us", "eu") and caching == "breakpoints" else None
    if geo == "us" or (caching == "markers" and _VERTEX_REGION.fullmatch(host)):
        return _REGION_FACTOR
    return 1.0 if geo in _NO_REGION else None


@lru_cache(maxsize=1024)
def _find(provider: str, base_url: str | None, model: str) -> _Listing | None:
    """In the price list of the endpoint, then of the route's provider, then of the model's maker."""
    name = model.lower()
    sellers: list[tuple[str, str | None, str | None]] = [(name, None, base_url)] if base_url else []
    if not (provider_entry(provider).get("self_hosted") or provider.lower() in _LOCAL_SERVERS):
        if is_bedrock_name(name):
            sellers.append((name.rpartition("/")[2], "aws", None))
        if not (base_url and _NOT_THE_MAKERS.search(name)):
            sellers += [(name, provider, None), (bare_model(name), None, None)]
    for reference, provider_id, url in sellers:
        with suppress(LookupError):
            found = load().find_provider_model(reference, None, provider_id, url)[1]
            dated = found.prices if isinstance(found.prices, list) else []
            by_the_hour = any(hasattr(price.constraint, "start_time") for price in dated)
            return _Listing(found, _HALF_HOUR if by_the_hour else _DAY)
    return None


def _in_tier(listed: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(listed, "base", listed))
