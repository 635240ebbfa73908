"""List prices, from the data bundled with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from promptfreeze.core.cache.pricing import MILLION, Rates, Tariff
from promptfreeze.core.config import RouteConfig
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.usage import Usage

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

# Times the input price. The library lacks OpenAI's 12-hour writes, resellers' one-hour writes and the
# surcharge for inference in one country.
_LONG_WRITE_FACTORS = {"markers": 2.0, "breakpoints": 2.5}
_GEO_FACTORS = {"us": 1.1}
# Prices change by the day or, off-peak, by the half hour.
_PERIOD_SECONDS = 1800


def load() -> "DataSnapshot":
    """Slow the first time."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def tariff(route: Route, configured: RouteConfig | None, at: float, usage: Usage | None = None) -> Tariff:
    """The list prices at that time and for that usage's service tier, with the user's prices and fee."""
    variant = (usage.service_tier, usage.speed, usage.inference_geo) if usage else (None, None, None)
    caching = route.facts.caching
    found = _listed(route.provider, route.base_url, route.model, caching, at // _PERIOD_SECONDS, *variant)
    if configured and configured.prices:
        found = found.overridden(configured.prices, writes_cost_extra=caching in _LONG_WRITE_FACTORS)
    if configured and configured.fee_percent:
        found = found.with_fee(configured.fee_percent)
    return found


@lru_cache(maxsize=256)
def _listed(
    provider: str,
    base_url: str | None,
    model: str,
    caching: str,
    period: float,
    service_tier: str | None,
    speed: str | None,
    geo: str | None,
) -> Tariff:
    info = _find_model(provider, base_url, model)
    if info is None:
        return Tariff()
    context = {"service_tier": service_tier, "speed": speed, "processing": service_tier}
    prices = info.get_prices(
        datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC),
        {name: value for name, value in context.items() if value},
    )
    factor = _GEO_FACTORS.get(geo or "", 1.0) / MILLION

    def rates(above: int) -> Rates:
        def rate(name: str, otherwise: float | None = None) -> float | None:
            listed = getattr(prices, f"{name}_mtok")
            return otherwise if listed is None else _in_tier(listed, above) * factor

        plain = rate("input")
        return Rates(
            input=plain,
            output=rate("output"),
            read=rate("cache_read", plain),
            write=rate("cache_write", plain),
            long_write=rate("cache_write_1h", plain and plain * _LONG_WRITE_FACTORS.get(caching, 1.0)),
        )

    starts = {tier.start for listed in vars(prices).values() for tier in getattr(listed, "tiers", ())}
    return Tariff(tuple((start, rates(start)) for start in sorted({0, *starts})))


def _find_model(provider: str, base_url: str | None, model: str) -> "ModelInfo | None":
    """A known endpoint's own price list comes before that of the provider whose API it speaks."""
    sellers: list[tuple[str | None, str | None]] = [(None, base_url)] if base_url else []
    for provider_id, url in [*sellers, (provider, None)]:
        try:
            return load().find_provider_model(model, None, provider_id, url)[1]
        except LookupError:
            continue
    return None


def _in_tier(listed: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(listed, "base", listed))
