"""How a request relates to the one that its thread sent before."""

from collections.abc import Callable, Sequence

from attrs import evolve

from promptfreeze.core.cache.sent_request import RequestShape
from promptfreeze.core.prompt.snapshot import Snapshot
from promptfreeze_protocol.models.requests import Manifest, PrefixBreak

from .history import ThreadHistory
from .records import SentPrefix, ThreadRecord


def trace(
    thread: ThreadRecord,
    sent: SentPrefix,
    snapshot: Snapshot,
    history: ThreadHistory,
    history_at: Callable[[str], ThreadHistory],
    manifest: Manifest,
    hashes: Sequence[str],
    long_ttl: bool,
) -> RequestShape:
    """`hashes` are cumulative, by number of messages. `history_at` is slow, and rare."""
    last = thread.last_sent
    differs_at, resumes, breaks = None, None, list[PrefixBreak]()
    if last is not None:
        resumes = last.attempt_id
        if last.length > sent.length or hashes[last.length] != last.prefix_hash:
            earlier = history_at(last.head_id)
            shared = _common_length(earlier, history)
            differs_at = shared if shared < len(earlier.shown) else None
            answered = earlier.attempts | history.attempts
            resumes = next((answered[h] for h in reversed(hashes) if h in answered), None)
            breaks = _why_prefix_differs(thread, last, sent)
        breaks += [reason for reason in _why_cache_differs(last, sent) if reason not in breaks]
    return RequestShape(
        tools_hash=manifest.tools_hash,
        system_hash=manifest.system_hash,
        params_hash=manifest.params_hash,
        eligibility=manifest.eligibility,
        estimated_tokens=manifest.estimated_tokens,
        kernel_tokens=manifest.boundaries[0].estimated_tokens,
        long_ttl=long_ttl,
        has_images=history.has_images,
        previous_attempt_id=last.attempt_id if last else None,
        history_differs_at=differs_at,
        resumes_attempt_id=resumes,
        forked=last is not None and last.thread_id != thread.id,
        breaks=tuple(breaks),
        was_refreshed=snapshot.reason == "manual",
        rebuild_change=snapshot.first_change if last and last.epoch + 1 == sent.epoch else None,
        sources=snapshot.changed if last and last.epoch != sent.epoch else (),
    )


def repeat_of(shape: RequestShape, attempt_id: str) -> RequestShape:
    """The shape of a ping, which sends an attempt's prefix again."""
    return evolve(
        shape,
        previous_attempt_id=attempt_id,
        resumes_attempt_id=attempt_id,
        history_differs_at=None,
        forked=False,
        breaks=(),
        sources=(),
        changes=None,
        obstacles=(),
        against=None,
        kept_share=1.0,
    )


def _why_prefix_differs(thread: ThreadRecord, last: SentPrefix, sent: SentPrefix) -> list[PrefixBreak]:
    breaks = list(dict.fromkeys(thread.breaks))
    same_endpoint = last.endpoint == sent.endpoint
    # Earlier tool calls are shown as text or not, even where the kernel has no tools to differ by.
    rebuilt = (last.epoch, last.native_tools) != (sent.epoch, sent.native_tools)
    if rebuilt or (not same_endpoint and last.kernel_hash != sent.kernel_hash):
        breaks.append("rebuild")
    return breaks or ["unplanned"]


def _why_cache_differs(last: SentPrefix, sent: SentPrefix) -> list[PrefixBreak]:
    """What costs a miss although the model sees the same."""
    if last.endpoint != sent.endpoint:
        return ["route_change"]
    if last.params_hash != sent.params_hash:
        return ["params_override" if last.overridden or sent.overridden else "rebuild"]
    return []


def _common_length(earlier: ThreadHistory, later: ThreadHistory) -> int:
    for index, (old, new) in enumerate(zip(earlier.shown, later.shown, strict=False)):
        if (old.role, old.parts) != (new.role, new.parts):
            return index
    return min(len(earlier.shown), len(later.shown))
