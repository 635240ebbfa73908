"""A task in words. Every editor, and the command line, shows these."""

import shlex

from promptfreeze_protocol.models.inputs import RouteInfo
from promptfreeze_protocol.models.tasks import Action, BuildReason, Freshness
from promptfreeze_protocol.models.usage import Cost, Health, KeepWarm
from promptfreeze_protocol.models.view import Banner, RefreshButton, Severity, TaskView

from .cache.health import MIN_COUNTED_TOKENS
from .prompt.snapshot import TaskRecord
from .wording import dollars, plural, tokens

_MOST_SUMMARIES = 4
_WARNINGS = {
    "near_context_low_hit_rate": (
        "The conversation is near its limit, and much of it is not read from the cache.",
        "Compact it, or start a new task.",
    ),
    "cache_not_improving": (
        "Three requests in a row read little or nothing from the cache.",
        "Check that the route supports caching, and run `promptfreeze explain` for each miss's cause.",
    ),
    "repeated_loss": (
        "Three of the last five requests paid again for text that was already cached.",
        "Run `promptfreeze explain` for each miss's cause.",
    ),
}


def actions(task: TaskRecord, keep_warm: KeepWarm | None) -> list[Action]:
    offered: list[Action] = []
    if task.kind == "managed":
        offered += ["show", "diff"] if task.closed else ["show", "diff", "refresh"]
    if keep_warm and not task.closed:
        offered.append("resumeKeepWarm" if keep_warm.paused else "pauseKeepWarm")
    return [*offered, "delete"] if task.closed else [*offered, "close", "delete"]


def describe(
    task: TaskRecord,
    route: RouteInfo | None,
    freshness: Freshness,
    due: BuildReason | None,
    health: Health,
    cost: Cost,
    keep_warm: KeepWarm | None,
) -> TaskView:
    status, severity = _status(task, freshness, health)
    labels = [
        route and route.model,
        task.inputs.profile,
        task.inputs.mode,
        "observed" if task.kind == "observed" else None,
    ]
    miss = health.last_miss
    return TaskView(
        title=task.title or f"Task {task.id}",
        subtitle=" · ".join(label for label in labels if label) or "no route",
        status=status,
        severity=severity,
        button=_button(task, freshness),
        banner=_banner(health),
        cost=_cost(cost),
        last_miss=miss.summary if miss else None,
        keep_warm=_keep_warm(keep_warm) if keep_warm else None,
        notices=_notices(task, route, due),
    )


def rebuild_detail(changes_bytes: bool, warm: bool, rewritten: int | None, cost: float | None) -> str:
    if not changes_bytes:
        return "The model would see the same prompt, so this adds no cache cost."
    if not warm:
        return "No conversation is known to be cached, so this probably adds no cache cost."
    return f"One cache miss for each warm thread: {_estimate(rewritten, cost)}."


def append_detail(
    carries: bool, leaves_stale: bool, warm: bool, added: int | None, cost: float | None
) -> str:
    if not carries:
        return "Nothing that changed can be appended." if leaves_stale else "Nothing has changed."
    rest = " Tools and settings stay stale." if leaves_stale else ""
    price = f": {_estimate(added, cost)}" if warm else ""
    return f"Sends only the changed lines, with no miss{price}.{rest}"


def _estimate(count: int | None, cost: float | None) -> str:
    price = "price unknown" if cost is None else f"estimated {dollars(cost)}"
    return price if count is None else f"about {tokens(count)}, {price}"


def _status(task: TaskRecord, freshness: Freshness, health: Health) -> tuple[str, Severity]:
    if task.closed:
        return "Closed", "ok"
    stale, missing = freshness.status == "stale", health.status == "warning"
    if stale or missing:
        return (
            "Stale, cache misses" if stale and missing else "Stale" if stale else "Cache misses"
        ), "warning"
    if freshness.status == "unknown":
        return "Unchecked", "info"
    if health.status == "healthy" and health.hit_rate is not None:
        return f"Fresh, {health.hit_rate:.0%} cached", "ok"
    return "Fresh", "ok"


def _button(task: TaskRecord, freshness: Freshness) -> RefreshButton:
    summaries = [change.summary for change in freshness.changes]
    hidden = len(summaries) - _MOST_SUMMARIES
    stale = freshness.status == "stale"
    if task.kind == "observed":
        label = "The agent has an outdated prompt" if stale else "The agent owns its prompt"
    else:
        label = "Refresh stale prompt" if stale else "Refresh prompt"
    return RefreshButton(
        label=label,
        warning=stale,
        summaries=summaries[:_MOST_SUMMARIES],
        more=f"{hidden} more" if hidden > 0 else None,
        confirmation=(
            "Refresh the prompt? The model will see the current rules and tools."
            if freshness.status != "fresh"
            else "The prompt is up to date. Refresh it anyway?"
        ),
    )


def _banner(health: Health) -> Banner:
    read = None if health.hit_rate is None else f"{health.hit_rate:.0%} of the last request was read from it."
    if health.status == "warning":
        detail, remedy = _WARNINGS[health.warning_reason or "cache_not_improving"]
        return Banner(severity="warning", title="The cache keeps missing", detail=detail, remedy=remedy)
    if health.status == "healthy":
        return Banner(severity="ok", title="The cache is working", detail=read)
    if health.status == "warming":
        return Banner(severity="info", title="The cache is warming up", detail=read)
    if health.status == "disabled":
        return Banner(severity="info", title="No cache", detail="This route does not cache prompts.")
    if health.waiting_reason:
        detail = "The provider sent no cache counts with the last request."
        return Banner(severity="info", title="Waiting for cache counts", detail=detail)
    detail = f"Requests count from {MIN_COUNTED_TOKENS:,} prompt tokens."
    return Banner(severity="info", title="Waiting for a request", detail=detail)


def _cost(cost: Cost) -> str | None:
    if not cost.attempts:
        return None
    requests = plural(cost.attempts, "request")
    if cost.total is None:
        return f"{requests}, cost unknown"
    text = f"{dollars(cost.total)}{' API-equivalent' if cost.api_equivalent else ''} for {requests}"
    if cost.unpriced_attempts:
        text += f" ({cost.unpriced_attempts:,} of them at an unknown cost)"
    return f"{text}, {dollars(cost.avoidable)} avoidable" if cost.avoidable else text


def _keep_warm(keep_warm: KeepWarm) -> str:
    state = "Keep-warm is paused" if keep_warm.paused else "Keep-warm is on"
    if not keep_warm.pings:
        return f"{state}: no pings yet"
    spent = f"{plural(keep_warm.pings, 'ping')} for {dollars(keep_warm.spent)}"
    return f"{state}: {spent}, net saving {dollars(keep_warm.saved)}"


def _notices(task: TaskRecord, route: RouteInfo | None, due: BuildReason | None) -> list[str]:
    notices = []
    if due in ("capability_change", "mode_switch"):
        notices.append("The prompt will be rebuilt before the next request.")
    if route and not route.verified and route.api and task.kind == "managed":
        how = (
            f"run `promptfreeze probe {shlex.quote(route.name)}`"
            if route.name
            else "name it in config.toml and run `promptfreeze probe NAME`"
        )
        notices.append(f"This route is unverified, so no cache fields are sent. To verify it, {how}.")
    if route and route.dropped_fields:
        notices.append(f"The endpoint refused {', '.join(route.dropped_fields)}, which is left out for now.")
    return notices
