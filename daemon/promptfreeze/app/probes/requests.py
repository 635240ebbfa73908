"""Sending a probe's requests, within the count and the cost that its plan promised."""

import asyncio
from random import random

from attrs import define, evolve, field

from promptfreeze.adapters.http import Sender
from promptfreeze.adapters.network import Network
from promptfreeze.core.cache.pricing import Tariff, bill, price
from promptfreeze.core.probes.prompts import ProbePrompt
from promptfreeze.core.probes.verdicts import Inconclusive
from promptfreeze.core.request import Failure, Reply, RequestSpec
from promptfreeze.core.retry import retry_delay
from promptfreeze.core.routes import Route
from promptfreeze.core.wording import dollars
from promptfreeze.providers.compile.compiler import Compiled, Compiler, cache_key
from promptfreeze.providers.raw_request import MARKER_FIELDS
from promptfreeze_protocol.models.inputs import RequestParams

SPARE_REQUESTS = 4
"""For retries, in a whole probe."""
# Tokenizers differ from our estimate, and providers add hidden text, above all about tools.
_ESTIMATE_MARGIN, _HIDDEN_TOKENS = 1.5, 600


@define
class Target:
    """A route as the probe uses it, with the key that is for it alone."""

    route: Route
    tariff: Tariff
    key: str | None = field(default=None, repr=False)

    def compile(self, prompt: ProbePrompt) -> Compiled:
        spec = RequestSpec(
            self.route,
            RequestParams(max_output_tokens=prompt.output_tokens),
            cache_key=cache_key(
                self.route, prompt.kernel, task_namespace="probe", workspace_namespace="probe"
            ),
            turn_start=max(index for index, shown in enumerate(prompt.history) if shown.role == "user"),
        )
        return Compiler().compile(prompt.kernel, prompt.history, spec)

    def most_cost(self, prompt: ProbePrompt) -> float | None:
        """With no hit, and with all the output that is allowed."""
        tokens = round(self.compile(prompt).manifest.estimated_tokens * _ESTIMATE_MARGIN) + _HIDDEN_TOKENS
        rates = self.tariff.at(tokens)
        dearest = None if rates.input is None or rates.write is None else max(rates.input, rates.write)
        return bill((tokens, dearest), (prompt.output_tokens, rates.output))

    def without_cache_fields(self) -> "Target":
        return evolve(self, route=evolve(self.route, rollout="observe"))


class Requester:
    def __init__(
        self, sender: Sender, network: Network, stall_seconds: float, max_cost: float | None
    ) -> None:
        self.requests = 0
        self.cost: float | None = 0.0
        self._sender = sender
        self._network = network
        self._stall_seconds = stall_seconds
        self._max_cost = max_cost
        self._committed = 0.0
        """The cost so far, with each unknown one at its most."""
        self._overcharge = 1.0
        """The highest ratio so far of a request's cost to the most that its prices allow."""
        self._spares = SPARE_REQUESTS

    async def send(self, target: Target, prompt: ProbePrompt) -> Reply:
        """Recovers as `generate` does, except that a probe never goes on without its markers."""
        tries = 0
        while True:
            reply, tries = await self._send_once(target, prompt), tries + 1
            if not (reply.failure and self._spares and await _recover(target, reply.failure, tries)):
                return reply
            self._spares -= 1

    async def _send_once(self, target: Target, prompt: ProbePrompt) -> Reply:
        most = target.most_cost(prompt) or 0.0
        if self._max_cost is not None and self._committed + most * self._overcharge > self._max_cost:
            raise Inconclusive(
                "over_budget",
                f"The route charges more than its prices say, so the probe stopped rather than pass "
                f"{dollars(self._max_cost)}. Set its `prices` in config.toml, and probe again.",
            )
        request = target.compile(prompt)
        self.requests += 1
        reply = await self._sender.send(
            target.route,
            request.url,
            # One long connection may stay with one upstream, and hide drift. And llama.cpp closes its
            # connection after each stream without saying so, which would use up the retries.
            request.headers | {"connection": "close"},
            request.body,
            key=target.key,
            network=self._network,
            stall_seconds=self._stall_seconds,
        )
        was_turned_away = reply.failure and reply.failure.kind != "transient" and not reply.parts
        cost = price(reply.usage, target.tariff) if reply.usage else 0.0 if was_turned_away else None
        self.cost = bill((1, self.cost), (1, cost))
        self._committed += most if cost is None else cost
        if cost and most:
            self._overcharge = max(self._overcharge, cost / most)
        return reply


async def _recover(target: Target, failure: Failure, tries: int) -> bool:
    dropped = target.route.dropped_fields
    if failure.field and failure.field not in (*MARKER_FIELDS, *dropped):
        target.route = evolve(target.route, dropped_fields=(*dropped, failure.field))
        return True
    if (delay := retry_delay(failure, tries, random())) is not None:
        await asyncio.sleep(delay)
    return delay is not None
