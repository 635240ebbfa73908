"""A task in words. Every editor, and the command line, shows these."""

import os
import re
import shlex
from urllib.parse import unquote

from promptfreeze_protocol.models.inputs import RouteInfo
from promptfreeze_protocol.models.tasks import Action, BuildReason, Change, Freshness, Problem
from promptfreeze_protocol.models.usage import Cost, Health, KeepWarm
from promptfreeze_protocol.models.view import RefreshButton, Row, RowKey, RowLink, Severity, TaskView

from .cache_view import CacheView
from .freezing.view import frozen_line, frozen_notices, saving_clause
from .prompt.change_text import changed_names
from .prompt.snapshot import TaskRecord
from .wording import dollars, plural, tokens

_MOST_SUMMARIES = 4
_GENERATED_ID = re.compile("[0-9a-f]{12}")
_FIRST_STEP = (
    "Edit a rule file to see this prompt go stale. To see what your own agent's cache saves and loses, "
    "start it with `promptfreeze run -- COMMAND`."
)


def actions(task: TaskRecord, freshness: Freshness, keep_warm: KeepWarm | None) -> list[Action]:
    offered: list[Action] = []
    if task.kind == "managed" or _is_frozen(task):
        offered += ["show", "diff"] if task.closed else ["show", "diff", "refresh"]
    elif freshness.changes:
        offered.append("diff")
    if keep_warm and not task.closed:
        offered.append("resumeKeepWarm" if keep_warm.paused else "pauseKeepWarm")
    return [*offered, "reopen" if task.closed else "close", "delete"]


def describe(
    task: TaskRecord,
    route: RouteInfo | None,
    freshness: Freshness,
    due: BuildReason | None,
    cache: CacheView,
    health: Health,
    cost: Cost,
    keep_warm: KeepWarm | None,
    problems: list[Row],
) -> TaskView:
    status, severity = _status(task, freshness, cache)
    labels = [
        route and route.model,
        task.inputs.profile,
        task.inputs.mode,
        "frozen" if _is_frozen(task) else "observed" if task.kind == "observed" else None,
    ]
    spent, miss = _cost(cost), health.last_miss.summary if health.last_miss else None
    pings, notices = _keep_warm(keep_warm) if keep_warm else None, _notices(task, route, due, cost)
    is_new = task.kind == "managed" and not (route or cost.attempts or task.closed or freshness.changes)
    texts: list[tuple[RowKey, str, str | None]] = [
        ("frozen", "Frozen", frozen_line(task.frozen) if task.frozen else None),
        ("cost", "Cost", spent),
        ("lastMiss", "Last miss", miss),
        ("keepWarm", "Pings", pings),
        ("next", "Next", _FIRST_STEP if is_new else None),
    ]
    return TaskView(
        title=_title(task),
        subtitle=" · ".join(label for label in labels if label) or "no model named yet",
        status=status,
        severity=severity,
        button=_button(task, freshness),
        banner=cache.banner,
        cost=spent,
        last_miss=miss,
        keep_warm=pings,
        notices=notices,
        rows=[
            *_state_rows(task, freshness, cache),
            *(Row(key=key, label=label, text=text) for key, label, text in texts if text),
            *(Row(key="notice", label="Notice", text=text, severity="warning") for text in notices),
            *problems,
        ],
    )


def problem_row(problem: Problem, workspace_uri: str) -> Row:
    label, text = "Problem", problem.message
    if problem.kind in ("skipped", None) and problem.uri != workspace_uri:
        name = unquote(problem.uri.removeprefix(f"{workspace_uri.rstrip('/')}/").removeprefix("file://"))
        label, text = "Skipped", f"{name}: {text}"
    return Row(key="problem", label=label, text=text, severity="warning", uri=problem.uri)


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


def _status(task: TaskRecord, freshness: Freshness, cache: CacheView) -> tuple[str, Severity]:
    if task.closed:
        return "Closed", "ok"
    if freshness.ended:
        return "Ended", "ok"
    stale, missing = freshness.status == "stale", cache.banner.severity == "warning"
    if stale or missing:
        return (
            "Stale, cache misses" if stale and missing else "Stale" if stale else "Cache misses"
        ), "warning"
    if freshness.status == "unknown":
        return "Unchecked", "info"
    return f"Fresh, {cache.status}" if cache.status else "Fresh", "ok"


def _button(task: TaskRecord, freshness: Freshness) -> RefreshButton:
    summaries = [change.summary for change in freshness.changes]
    hidden = len(summaries) - _MOST_SUMMARIES
    stale = freshness.status == "stale"
    confirmation = (
        "Refresh the prompt? The model will see the current rules and tools."
        if freshness.status != "fresh"
        else "The prompt is up to date. Refresh it anyway?"
    )
    if _is_frozen(task):
        label = "Rebuild the frozen prompt"
        confirmation = "Rebuild the prompt? The agent's next request will be frozen as it sends it."
    elif task.kind == "observed":
        label = "The agent has an outdated prompt" if stale else "The agent owns its prompt"
    else:
        label = "Refresh stale prompt" if stale else "Refresh prompt"
    return RefreshButton(
        label=label,
        warning=stale,
        summaries=summaries[:_MOST_SUMMARIES],
        more=f"{hidden} more" if hidden > 0 else None,
        confirmation=confirmation,
    )


def _is_frozen(task: TaskRecord) -> bool:
    return bool(task.frozen and task.frozen.frozen_at)


def _title(task: TaskRecord) -> str:
    if task.title or not _GENERATED_ID.fullmatch(task.id):
        return task.title or task.id
    folder = os.path.basename(task.workspace).encode(errors="replace").decode()
    return f"{folder} task {task.id[:4]}".lstrip()


def _state_rows(task: TaskRecord, freshness: Freshness, cache: CacheView) -> list[Row]:
    status, banner = freshness.status, cache.banner
    text = "the session has ended" if freshness.ended else status
    rows = [
        Row(
            key="prompt",
            label="Prompt",
            text=f"closed, {text}" if task.closed else text,
            severity="ok" if status == "fresh" else "warning",
        ),
        *(Row(key="change", label="", text=each.summary, links=_links(each)) for each in freshness.changes),
        Row(key="cache", label="Cache", text=banner.title, severity=banner.severity),
        *(
            Row(key="cache", label="", text=text)
            for text in (banner.detail, banner.remedy, banner.more)
            if text
        ),
    ]
    if cache.warm_until:
        rows.append(Row(key="expiry", label="Expires", text="in about", until=cache.warm_until))
    return rows


def _links(change: Change) -> list[RowLink]:
    return [RowLink(name=name, uri=uri) for name, uri in changed_names(change)]


def _cost(cost: Cost) -> str | None:
    if not cost.attempts:
        return None
    requests = plural(cost.attempts, "request")
    if cost.total is None:
        return f"{requests}, cost unknown"
    text = f"{dollars(cost.total)}{' API-equivalent' if cost.api_equivalent else ''} for {requests}"
    if cost.unpriced_attempts:
        text += f" ({cost.unpriced_attempts:,} of them not fully priced)"
    if cost.avoidable:
        text += f", {dollars(cost.avoidable)} avoidable"
    if cost.switches:
        text += f", {dollars(cost.switches)} for switches of model or effort"
    return text if cost.saved_by_freezing is None else f"{text}; {saving_clause(cost.saved_by_freezing)}"


def _keep_warm(keep_warm: KeepWarm) -> str:
    state = "Keep-warm is paused" if keep_warm.paused else "Keep-warm is on"
    if not keep_warm.pings:
        return f"{state}: no pings yet"
    spent = f"{plural(keep_warm.pings, 'ping')} for {dollars(keep_warm.spent)}"
    return f"{state}: {spent}, net saving {dollars(keep_warm.saved)}"


def _notices(task: TaskRecord, route: RouteInfo | None, due: BuildReason | None, cost: Cost) -> list[str]:
    notices = frozen_notices(task.frozen)
    if due in ("capability_change", "mode_switch"):
        notices.append("The prompt will be rebuilt before the next request.")
    if route and not route.verified and route.api and task.kind == "managed":
        how = (
            f"run `promptfreeze probe {shlex.quote(route.name)}`"
            if route.name
            else "name it in config.toml and run `promptfreeze probe NAME`"
        )
        notices.append(f"This route is unverified, so no cache fields are sent. To verify it, {how}.")
    if route and route.rollout == "observe" and cost.total is not None and task.kind == "managed":
        notices.append(_if_enabled(cost.markers_would_save))
    if route and route.dropped_fields:
        notices.append(f"The endpoint refused {', '.join(route.dropped_fields)}, which is left out for now.")
    return notices


def _if_enabled(saving: float | None) -> str:
    if saving is None:
        return "The rollout is observe. No request lacked a marker, so what enabled would save is unknown."
    outcome = f"saved about {dollars(saving)}" if saving > 0 else f"so far cost about {dollars(-saving)} more"
    return f"The rollout is observe. Enabled would have added cache markers, and {outcome}."
