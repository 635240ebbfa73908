"""One probe: what it may send, and its stages. It stops at the first refusal."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from secrets import token_hex

from attrs import frozen

from promptfreeze.core.probes.evidence import ProbeEvidence
from promptfreeze.core.probes.prompts import Case, ProbePrompt, Round, cache_round, own_cases, quality_cases
from promptfreeze.core.probes.verdicts import (
    Inconclusive,
    ProbeFinding,
    at_worst,
    failed,
    is_hit,
    judge,
    passed,
    trial_cost,
    warned,
)
from promptfreeze.core.request import Failure
from promptfreeze.core.wording import dollars, duration
from promptfreeze.providers.raw_request import MARKER_FIELDS
from promptfreeze_protocol.errors import Reason
from promptfreeze_protocol.models.probes import ProbeCheck, ProbeRefusal, QualityCase
from promptfreeze_protocol.models.usage import Usage

from .requests import SPARE_REQUESTS, Requester, Target

CASE_TRIES = 5
"""Chance alone fails all of these one way and passes all the other way at most once in 1,024 cases."""
SETTLE_SECONDS = 3.0
"""Some caches take a moment to store a prefix. A second trial allows for that."""

Sends = list[tuple[Target, ProbePrompt]]


@frozen
class Setup:
    candidate: Target
    """The route, with its cache fields."""
    maker: Target | None
    wait_seconds: float
    cases: Sequence[QualityCase]

    @property
    def standard(self) -> Target:
        """Whose answers the candidate must match."""
        return self.maker or self.candidate.without_cache_fields()

    @property
    def marked(self) -> bool:
        return bool(self.candidate.compile(self.new_cases()[0].prompt).manifest.markers)

    def new_round(self) -> Round:
        return cache_round(token_hex(16), self.candidate.route.facts, marked=self.marked)

    def new_cases(self) -> tuple[Case, ...]:
        nonce, facts = token_hex(16), self.candidate.route.facts
        return quality_cases(nonce, facts) + own_cases(self.cases, nonce, facts)

    def sends(self) -> tuple[Sends, Sends]:
        """What is sent if all goes well, and the most that can be."""
        candidate, standard, trial, cases = self.candidate, self.standard, self.new_round(), self.new_cases()
        cache = [(candidate, prompt) for prompt in (trial.warm_up, *trial.reuses, trial.control)]
        optional = [(candidate, trial.reuses[-1])] if self.wait_seconds else []
        optional += [(self.maker, prompt) for prompt in (trial.warm_up, *trial.reuses)] if self.maker else []
        quality = [(candidate, case.prompt) for case in cases]
        quality += [(candidate, case.prompt) for case in cases if case.is_own]
        repeats = [(candidate, case.prompt) for case in cases if case.needs_skill] * (CASE_TRIES - 1)
        repeats += [(standard, case.prompt) for case in cases if case.needs_skill] * CASE_TRIES
        dearest = max([*quality, *repeats], key=lambda send: send[0].most_cost(send[1]) or 0)
        usual = [*cache, *optional, *quality]
        return usual, [*usual, *cache, *repeats, *[dearest] * SPARE_REQUESTS]


class _Refused(Exception):
    def __init__(self, refusal: ProbeRefusal) -> None:
        self.refusal = refusal


class ProbeRun:
    def __init__(
        self,
        setup: Setup,
        requester: Requester,
        clock: Callable[[], float],
        tell: Callable[[ProbeCheck], None],
    ) -> None:
        self.checks: list[ProbeCheck] = []
        self._setup = setup
        self._requester = requester
        self._clock = clock
        self._tell = tell
        self._hits: list[bool] = []
        self._usages: list[Usage | None] = []
        self._last_used_at = 0.0
        self._tries: Counter[Case] = Counter()

    async def evidence(self) -> ProbeEvidence:
        """Raises `Inconclusive`."""
        setup, refusal = self._setup, None
        try:
            trial = await self._check_cache()
            if setup.wait_seconds:
                self._note(await self._check_ttl(trial))
            if setup.maker:
                self._note(await self._compare_cost(setup.maker))
            await self._check_quality(setup.new_cases())
        except _Refused as refused:
            refusal = refused.refusal
        return ProbeEvidence(
            at=self._clock(),
            caching=setup.candidate.route.facts.caching,
            refusal=refusal,
            hit_share=sum(self._hits) / max(len(self._hits), 1),
            usages=tuple(_counts_only(usage) for usage in self._usages if usage),
        )

    async def _check_cache(self) -> Round:
        """Any cache may miss once, so only a fault that shows again with a new nonce counts."""
        findings = await self._try_cache(trial := self._setup.new_round(), pause=0)
        if first_fault := findings[-1].refusal:
            pause = SETTLE_SECONDS if first_fault in ("no_reuse", "route_drift") else 0
            findings = await self._try_cache(trial := self._setup.new_round(), pause)
            if not findings[-1].refusal:
                findings.append(warned("cache", f"A first trial failed ({first_fault}); the second passed."))
        if dropped := self._setup.candidate.route.dropped_fields:
            self._note(warned("fields", f"The route rejects {', '.join(dropped)}, which was left out."))
        self._note(*findings)
        return trial

    async def _try_cache(self, trial: Round, pause: float) -> list[ProbeFinding]:
        candidate = self._setup.candidate
        # The control goes first: on a server with one slot, it would displace the prefix.
        control = await self._usage(candidate.without_cache_fields(), trial.control)
        self._usages = await self._warm_and_reuse(candidate, trial, pause)
        self._hits += map(is_hit, self._usages[1:])
        return judge(self._usages, control, candidate.tariff, marked=self._setup.marked)

    async def _warm_and_reuse(self, target: Target, trial: Round, pause: float = 0) -> list[Usage | None]:
        usages = [await self._usage(target, trial.warm_up)]
        await asyncio.sleep(pause)
        for prompt in trial.reuses:
            self._last_used_at = self._clock()
            usages.append(await self._usage(target, prompt))
        return usages

    async def _check_ttl(self, trial: Round) -> ProbeFinding:
        candidate, wait = self._setup.candidate, self._setup.wait_seconds
        # A TTL runs from the start of the request that renewed it.
        await asyncio.sleep(min(wait, self._last_used_at + wait - self._clock()))
        age = self._clock() - self._last_used_at
        if is_hit(await self._usage(candidate, trial.reuses[-1])):
            return passed("ttl", f"The prefix was still cached after {duration(age)}.")
        if age >= (candidate.route.facts.ttl_seconds or 0):
            return warned(
                "ttl", f"The request went out only after {duration(age)}, so its miss says nothing."
            )
        return warned(
            "ttl", f"The prefix was gone after {duration(age)}. Lower the route's facts.ttl_seconds."
        )

    async def _compare_cost(self, maker: Target) -> ProbeFinding:
        theirs = trial_cost(await self._warm_and_reuse(maker, self._setup.new_round()), maker.tariff)
        ours = trial_cost(self._usages, self._setup.candidate.tariff)
        summary = f"The same trial cost {dollars(ours)} here, and {dollars(theirs)} on {maker.route.label}."
        is_no_dearer = ours is not None and theirs is not None and round(ours - theirs, 9) <= 0
        return (passed if is_no_dearer else warned)("comparison", summary)

    async def _check_quality(self, cases: Sequence[Case]) -> None:
        """A weak model passes, but not one that is right only where any fixed answer would be."""
        has_understood = False
        for case in cases:
            if case.is_own:
                # So that the answer which counts is made from the cache.
                await self._passes(self._setup.candidate, case)
            self._note(finding := await self._check_case(case))
            has_understood |= case.shows_understanding and finding.check.status == "passed"
        telling = [case for case in cases if case.shows_understanding]
        for case in telling:
            has_understood = has_understood or await self._passes_in_the_end(case)
        if not has_understood:
            names = ", ".join(case.name for case in telling)
            summary = f"The model failed each of {names} {CASE_TRIES} times."
            self._note(failed("understanding", "quality_failed", summary))

    async def _passes_in_the_end(self, case: Case) -> bool:
        """With the tries that it has left."""
        while self._tries[case] < CASE_TRIES:
            self._tries[case] += 1
            if await self._passes(self._setup.candidate, case):
                return True
        return False

    async def _check_case(self, case: Case) -> ProbeFinding:
        """A regression is a case that always fails with the cache, and always passes on the standard."""
        setup = self._setup
        elsewhere = f"on {setup.maker.route.label}" if setup.maker else "without cache fields"
        for tries in range(CASE_TRIES):
            self._tries[case] += 1
            if outcome := await self._passes(setup.candidate, case):
                return passed(case.name, f"Passed at try {tries + 1}." if tries else "Passed.")
            if not case.needs_skill and outcome is None:
                return warned(case.name, "Not checked: the request was rejected.")
            if not case.needs_skill:
                return failed(case.name, "data_retained", "An answer held text of another conversation.")
            if await self._passes(setup.standard, case):
                continue
            if not case.is_own:
                return warned(case.name, f"Failed, but also {elsewhere}: no regression.")
            if await self._passes_in_the_end(case):
                return passed(case.name, f"Passed at try {self._tries[case]}.")
            return failed(case.name, "quality_failed", f"Failed {CASE_TRIES} times, and also {elsewhere}.")
        summary = f"Failed {CASE_TRIES} times, and passed {CASE_TRIES} times {elsewhere}."
        return failed(case.name, "quality_regressed", summary)

    async def _passes(self, target: Target, case: Case) -> bool | None:
        """None where the request was rejected, as by a model without tools. That fails only the case."""
        reply = await self._requester.send(target, case.prompt)
        failure = reply.failure
        if failure and (failure.kind == "transient" or failure.reason != Reason.PROVIDER_ERROR):
            raise _inconclusive(target, failure)
        return None if failure else case.passes(reply)

    async def _usage(self, target: Target, prompt: ProbePrompt) -> Usage | None:
        reply = await self._requester.send(target, prompt)
        if reply.failure and reply.failure.field in MARKER_FIELDS and target is self._setup.candidate:
            self._note(failed("fields", "markers_refused"))
        if reply.failure:
            raise _inconclusive(target, reply.failure)
        return reply.usage

    def _note(self, *findings: ProbeFinding) -> None:
        for finding in findings:
            self.checks.append(finding.check)
            self._tell(finding.check)
            if finding.refusal:
                raise _Refused(finding.refusal)


def _inconclusive(target: Target, failure: Failure) -> Inconclusive:
    return Inconclusive(failure.reason, f"A request to {target.route.label} failed. {failure.detail}")


def _counts_only(usage: Usage) -> Usage:
    """A provider's labels are free text."""
    return Usage(**{name: value for name, value in at_worst(usage) if not isinstance(value, str)})
