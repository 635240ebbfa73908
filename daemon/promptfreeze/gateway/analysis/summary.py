"""What a gateway saw, in a few lines."""

from collections import Counter

from promptfreeze.core.cache.explain import CAUSES
from promptfreeze.core.wording import dollars, plural, tokens
from promptfreeze_protocol.models.usage import Attempt

_NEXT_STEPS = {
    "expired": "`promptfreeze report` says what keep-warm would save",
    "system_changed": "edit rules and skills between sessions, not during one",
    "tools_changed": "settle on MCP servers and the mode before a session starts",
    "params_changed": "keep effort, thinking and other settings the same within a session",
    "route_drift": "keep to one model and endpoint within a session",
    "no_markers": "switch on the agent's prompt caching",
}


class Summary:
    """It is pickled, to outlive the analyst."""

    def __init__(self) -> None:
        self.task_id: str | None = None
        self.pings = 0
        self._counts: Counter[str] = Counter()
        self._cost = self._avoidable = 0.0
        self._lost_tokens: Counter[str] = Counter()
        self._subscription = False

    def add(self, attempt: Attempt, *, subscription: bool) -> None:
        usage, why = attempt.usage, attempt.explanation
        self._subscription |= subscription
        self._counts.update(recorded=1, priced=attempt.cost is not None, unmarked=why.reason == "no_markers")
        if usage and usage.read_tokens is not None:
            self._counts.update(prompt=usage.prompt_tokens, read=usage.read_tokens)
        self._cost += attempt.cost or 0
        self._avoidable += why.lost_cost or 0
        self._lost_tokens[why.reason] += why.lost_tokens or 0

    def lines(self) -> list[str]:
        """Once a request has been added."""
        pings = [f"Keep-warm also sent {plural(self.pings, 'ping')}."] if self.pings else []
        return [self._totals(), *pings, *self._advice()]

    def _totals(self) -> str:
        counts = self._counts
        cost = "cost unknown"
        if counts["priced"]:
            cost = dollars(self._cost) + (" API-equivalent" if self._subscription else "")
            if unpriced := counts["recorded"] - counts["priced"]:
                cost += f" ({unpriced:,} at an unknown cost)"
        rate = "no cache counts reported"
        if counts["prompt"]:
            rate = f"{counts['read'] / counts['prompt']:.0%} read from the cache"
        return f"{plural(counts['recorded'], 'request')}, {cost}, {rate}."

    def _advice(self) -> list[str]:
        explain = f"`promptfreeze explain{f' --task {self.task_id}' if self.task_id else ''}`"
        lost = self._lost_tokens.total()
        if lost:
            reason = self._lost_tokens.most_common(1)[0][0]
            amount = dollars(self._avoidable) if self._avoidable else tokens(lost)
            causes: dict[str, str] = {str(code): cause for code, cause in CAUSES.items()}
            verdict = f"Avoidable: {amount}, mostly because {causes.get(reason, reason)}."
        elif self._counts["unmarked"] == self._counts["recorded"]:
            reason, verdict = "no_markers", "Nothing was cached."
        else:
            reason, verdict = "", "No avoidable cost was seen." if self._counts["prompt"] else ""
        step = f"{_NEXT_STEPS[reason]}. " if reason in _NEXT_STEPS else ""
        return [line for line in (verdict, f"Next: {step}{explain} lists each request.") if line]
