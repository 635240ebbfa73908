"""The ways in which a request is known not to extend an earlier one."""

from collections.abc import Iterator, Mapping

from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.requests import PrefixBreak

from .cache_entry import CacheEntry
from .causes import KINDS, REWRITES
from .sent_request import RequestShape, SentRequest

_PLANNED: dict[PrefixBreak, CauseKind] = {
    "compaction": "compacted",
    "edit": "edited",
    "rewind": "rewound",
    "history_repair": "history_repaired",
    "reasoning_dropped": "reasoning_dropped",
}
# The words in a setting's name which say that it chooses how hard, or how fast, the model works.
_EFFORT_WORDS = ("effort", "thinking", "reasoning", "speed")


def differences(request: SentRequest, earlier: CacheEntry) -> list[Cause]:
    """In the prompt's order, so the first one loses most. Empty where none is known."""
    shape, found = request.shape, []
    rewrites = [hint for hint in request.hints if hint.kind in REWRITES]
    if _took_another_route(request, earlier):
        found.append(_route_change(request, earlier))
    if shape and shape.changes is not None:
        return [*found, *shape.changes, *rewrites]
    settings = setting_change(earlier.settings, request.settings)
    if shape and earlier.system_hash is not None:
        found += _by_hashes(shape, earlier, settings, request.hints)
    else:
        found += filter(None, [settings])
        if earlier.snapshot_hash and request.snapshot_hash not in (None, earlier.snapshot_hash):
            found.append(Cause(kind="rebuilt"))
    return found + rewrites


def setting_change(old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> Cause | None:
    """Of several, the effort is named, since others often change along with it."""
    if old is None or new is None or old == new:
        return None
    names = [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]
    efforts = [name for word in _EFFORT_WORDS for name in names if word in name and "beta" not in name]
    name = (efforts or names)[0]
    before, after = old.get(name), new.get(name)
    return Cause(
        kind="effort_switch" if efforts else "setting_changed", setting=name, before=before, after=after
    )


def reported_cause(request: SentRequest) -> tuple[Cause, bool] | None:
    """What the provider or the source says, and whether it is the provider's word alone."""
    if (diagnosed := request.diagnosed) is None:
        return (request.hints[0], False) if request.hints else None
    hint = _sharpened(diagnosed, request.hints)
    return hint, hint is diagnosed


def _took_another_route(request: SentRequest, earlier: CacheEntry) -> bool:
    route = request.route
    if route and request.source == ("gateway" if earlier.system_hash is None else "transcript"):
        # One of the two is known from a transcript, which names no address.
        return route.model != earlier.model
    return earlier.endpoint != (route.endpoint if route else None)


def _route_change(request: SentRequest, earlier: CacheEntry) -> Cause:
    model = request.route.model if request.route else None
    if model and earlier.model not in (None, model):
        return Cause(kind="model_switch", before=earlier.model, after=model)
    return Cause(kind="endpoint_changed")


def _by_hashes(
    shape: RequestShape, earlier: CacheEntry, settings: Cause | None, hints: tuple[Cause, ...]
) -> Iterator[Cause]:
    files = list(shape.sources) or None
    tools, system = shape.tools_hash != earlier.tools_hash, shape.system_hash != earlier.system_hash
    params = shape.params_hash != earlier.params_hash
    if "rebuild" in shape.breaks and (tools or system):
        # Only a change to the files' text can be appended in place of a rebuild.
        kind = "rules_rebuilt" if shape.was_refreshed and files and not (tools or params) else "rebuilt"
        yield (shape.rebuild_change or Cause(kind="rebuilt")).model_copy(
            update={"kind": kind, "files": files}
        )
    else:
        if tools:
            yield _sharpened(Cause(kind="tools_changed", files=files), hints)
        if system:
            yield _sharpened(Cause(kind="system_changed", files=files), hints)
    if params or settings:
        yield settings or Cause(kind="rebuilt" if "rebuild" in shape.breaks else "setting_changed")
    if shape.history_differs_at is not None:
        planned = [kind for name, kind in _PLANNED.items() if name in shape.breaks]
        yield Cause(
            kind=planned[0] if planned else "history_changed", message=shape.history_differs_at, files=files
        )


def _sharpened(cause: Cause, hints: tuple[Cause, ...]) -> Cause:
    return next((hint for hint in hints if KINDS[hint.kind].reason == KINDS[cause.kind].reason), cause)
