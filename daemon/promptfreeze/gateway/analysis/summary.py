"""What a gateway saw, in a few lines."""

from collections import Counter
from typing import NamedTuple

from promptfreeze.core.cache.attempt_text import remedy_line
from promptfreeze.core.cache.causes import describe
from promptfreeze.core.freezing.view import saving_line
from promptfreeze.core.wording import dollars, plural, tokens
from promptfreeze_protocol.models.usage import Attempt, Explanation


class _Loss(NamedTuple):
    cost: float
    tokens: int
    latest: Explanation


class Summary:
    """It is pickled, to outlive the analyst."""

    def __init__(self) -> None:
        self.task_id: str | None = None
        self.pings = 0
        self._counts: Counter[str] = Counter()
        self._cost = self._switches = 0.0
        self._losses: dict[str, _Loss] = {}
        """By the kind of their cause."""
        self._subscription = False
        self._saved_by_freezing: float | None = None

    def add(self, attempt: Attempt, *, subscription: bool) -> None:
        usage, why = attempt.usage, attempt.explanation
        self._subscription |= subscription
        self._counts.update(recorded=1, priced=attempt.cost is not None, unmarked=why.reason == "no_markers")
        if usage and usage.read_tokens is not None:
            self._counts.update(prompt=usage.prompt_tokens, read=usage.read_tokens)
        self._cost += attempt.cost or attempt.known_cost or 0
        if attempt.saved_by_freezing is not None:
            self._saved_by_freezing = (self._saved_by_freezing or 0) + attempt.saved_by_freezing
        if why.deliberate:
            self._switches += why.lost_cost or 0
        elif why.cause and why.lost_tokens:
            cost, lost, _ = self._losses.get(why.cause.kind, (0.0, 0, why))
            self._losses[why.cause.kind] = _Loss(cost + (why.lost_cost or 0), lost + why.lost_tokens, why)

    def lines(self) -> list[str]:
        """Once a request has been added."""
        pings = [f"Keep-warm also sent {plural(self.pings, 'ping')}."] if self.pings else []
        frozen = [] if self._saved_by_freezing is None else [saving_line(self._saved_by_freezing)]
        return [self._totals(), *frozen, *pings, *self._advice()]

    def _totals(self) -> str:
        counts = self._counts
        cost = "cost unknown"
        if counts["priced"] or self._cost:
            cost = dollars(self._cost) + (" API-equivalent" if self._subscription else "")
            if unpriced := counts["recorded"] - counts["priced"]:
                cost += f" ({unpriced:,} not fully priced)"
        rate = "no cache counts reported"
        if counts["prompt"]:
            rate = f"{counts['read'] / counts['prompt']:.0%} read from the cache"
        return f"{plural(counts['recorded'], 'request')}, {cost}, {rate}."

    def _advice(self) -> list[str]:
        explain = f"`promptfreeze explain{f' --task {self.task_id}' if self.task_id else ''}`"
        lines, losses = [], self._losses.values()
        worst = max(losses, key=lambda loss: loss[:2]).latest if losses else None
        if worst and worst.cause:
            cost = sum(loss.cost for loss in losses)
            amount = dollars(cost) if cost else tokens(sum(loss.tokens for loss in losses))
            lines.append(f"Avoidable: {amount}, mostly because {describe(worst.cause)}.")
            lines += [remedy_line(worst.remedy)] if worst.remedy else []
        elif self._counts["unmarked"] == self._counts["recorded"]:
            lines.append("Nothing was cached.")
        elif self._counts["prompt"]:
            lines.append("No avoidable cost was seen.")
        if self._switches:
            lines.append(f"Switching the model or the effort cost {dollars(self._switches)}.")
        return [*lines, f"Next: {explain} lists each request."]
