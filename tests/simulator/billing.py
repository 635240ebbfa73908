"""What a request used, and what that costs."""

from dataclasses import dataclass, field

from .models import Model

WRITE_FACTORS = {"5m": 1.25, "1h": 2.0, "30m": 1.25, "12h": 2.5}


@dataclass
class Usage:
    uncached: int = 0
    read: int = 0
    written_by_ttl: dict[str, int] = field(default_factory=dict)
    output: int = 0
    reasoning: int = 0  # part of output

    @property
    def written(self) -> int:
        return sum(self.written_by_ttl.values())

    @property
    def prompt(self) -> int:
        return self.uncached + self.read + self.written


@dataclass
class Bill(Usage):
    input_cost: float = 0.0
    output_cost: float = 0.0

    @property
    def total_cost(self) -> float:
        return self.input_cost + self.output_cost

    def __add__(self, other: "Bill") -> "Bill":
        mine, theirs = self.written_by_ttl, other.written_by_ttl
        return Bill(
            self.uncached + other.uncached,
            self.read + other.read,
            {ttl: mine.get(ttl, 0) + theirs.get(ttl, 0) for ttl in mine | theirs},
            self.output + other.output,
            self.reasoning + other.reasoning,
            self.input_cost + other.input_cost,
            self.output_cost + other.output_cost,
        )


def charge(usage: Usage, model: Model, markup: float = 1.0, discount_reads: bool = True) -> Bill:
    input_factor = output_factor = 1.0
    if model.long_context and usage.prompt > model.long_context[0]:
        _, input_factor, output_factor = model.long_context
    weighted = usage.uncached + usage.read * (model.read_ratio if discount_reads else 1)
    weighted += sum(tokens * WRITE_FACTORS[ttl] for ttl, tokens in usage.written_by_ttl.items())
    return Bill(
        **vars(usage),
        input_cost=weighted * model.input_price * input_factor * markup / 1e6,
        output_cost=usage.output * model.output_price * output_factor * markup / 1e6,
    )
