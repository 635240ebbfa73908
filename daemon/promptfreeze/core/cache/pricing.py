"""From token counts to dollars. Where a price or a count that matters is missing, so is the cost."""

from attrs import evolve, frozen

from promptfreeze.core.config import Prices
from promptfreeze_protocol.models.usage import Counts, Usage

MILLION = 1_000_000


@frozen
class Rates:
    """Dollars per token, or per search."""

    input: float | None = None
    output: float | None = None
    read: float | None = None
    write: float | None = None
    long_write: float | None = None
    web_search: float | None = None

    def writing(self, long_ttl: bool) -> float | None:
        return self.long_write if long_ttl else self.write

    def rewriting(self, tokens: int, long_ttl: bool) -> float | None:
        """What it costs to write these tokens instead of reading them."""
        return bill((tokens, self.writing(long_ttl)), (-tokens, self.read))


@frozen
class Tariff:
    """What one route charges."""

    tiers: tuple[tuple[int, Rates], ...] = ((0, Rates()),)
    """Ascending. A prompt of more tokens than a tier's start has all of its request priced at that tier."""
    fee: float = 1.0
    """The factor for a reseller's fee. The tiers include it."""
    others: tuple[tuple[str, "Tariff"], ...] = ()
    """Of the other models that worked on one request."""

    def at(self, prompt_tokens: int) -> Rates:
        for start, rates in reversed(self.tiers):
            if prompt_tokens > start:
                return rates
        return self.tiers[0][1]

    def overridden(self, prices: Prices, *, writes_cost_extra: bool) -> "Tariff":
        given = {name: price / MILLION for name, price in prices if price is not None}
        if "input" in given and not writes_cost_extra:
            given.setdefault("write", given["input"])
        return evolve(self, tiers=tuple((start, evolve(rates, **given)) for start, rates in self.tiers))

    def with_fee(self, percent: float) -> "Tariff":
        fee = 1 + percent / 100
        return Tariff(tuple((start, _scaled(rates, fee)) for start, rates in self.tiers), fee)


def price(usage: Usage, tariff: Tariff, *, long_ttl: bool = False) -> float | None:
    """The true cost. `long_ttl` prices the writes of a usage that does not split them by TTL."""
    if usage.reported_cost is not None:
        return usage.reported_cost * tariff.fee
    if usage.doubt or usage.output_tokens is None:
        return None
    rates = tariff.at(usage.prompt_tokens)
    costs, tariffs = [(usage.web_searches or 0, rates.web_search)], dict(tariff.others)
    if not usage.steps:
        return bill((1, _price_counts(usage, rates, long_ttl)), *costs)
    for step in usage.steps:
        size = usage.prompt_tokens if step.kind == "sum" else step.prompt_tokens
        rates = tariffs.get(step.model or "", tariff).at(size)
        costs.append((int(step.billed), _price_counts(step, rates, long_ttl)))
    return bill(*costs)


def price_loss(usage: Usage, tariff: Tariff, lost_tokens: int, *, long_ttl: bool = False) -> float | None:
    """What the lost tokens cost above a read."""
    if not lost_tokens:
        return 0.0
    rates = tariff.at(usage.prompt_tokens)
    loss = bill((1, _price_after_reads(usage, rates, lost_tokens, long_ttl)), (-lost_tokens, rates.read))
    if loss is None or usage.reported_cost is None:
        return loss
    # A reseller may charge less than the list prices.
    return min(loss, usage.reported_cost * tariff.fee)


def bill(*items: tuple[int, float | None]) -> float | None:
    """The sum of counts times rates. A rate that nothing is billed at may be unknown."""
    total = 0.0
    for count, rate in items:
        if count:
            if rate is None:
                return None
            total += count * rate
    return total


def _price_counts(counts: Counts, rates: Rates, long_ttl: bool) -> float | None:
    prompt = _price_after_reads(counts, rates, counts.prompt_tokens, long_ttl)
    if counts.output_tokens is None:
        return None
    return bill((1, prompt), (counts.read_tokens or 0, rates.read), (counts.output_tokens, rates.output))


def _price_after_reads(usage: Counts, rates: Rates, tokens: int, long_ttl: bool) -> float | None:
    """Prices up to `tokens` of what was not read, in the prompt's order: long writes, writes, the rest."""
    if usage.read_tokens is None and rates.read != rates.input:
        return None
    if usage.written_tokens is None and rates.write != rates.input:
        return None
    tokens = max(0, min(tokens, usage.prompt_tokens - (usage.read_tokens or 0)))
    written = min(tokens, usage.written_tokens or 0)
    long_written = usage.long_written_tokens
    long_written = min(written, written * long_ttl if long_written is None else long_written)
    return bill(
        (long_written, rates.long_write),
        (written - long_written, rates.write),
        (tokens - written, rates.input),
    )


def _scaled(rates: Rates, factor: float) -> Rates:
    each = (rates.input, rates.output, rates.read, rates.write, rates.long_write, rates.web_search)
    return Rates(*(None if rate is None else rate * factor for rate in each))
