"""Builds a report from the ledger's record."""

import asyncio
from collections.abc import Callable
from datetime import date, timedelta
from itertools import islice
from operator import attrgetter
from pathlib import PurePath

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.reports import Recorded, has_requests, period_start, read_recorded
from promptfreeze.adapters.unrecorded import count_unrecorded
from promptfreeze.app.uris import workspace_root
from promptfreeze.core.cache import advice
from promptfreeze.core.cache.causes import REASONS
from promptfreeze.core.cache.fixes import actions_from, fixes, freezing_action
from promptfreeze.core.cache.report import Cell, grouped, ping_sums, project_names, row, sums
from promptfreeze.core.cache.report_text import report_lines
from promptfreeze.core.freezing.view import saving_line
from promptfreeze.core.wording import dollars, plural
from promptfreeze_protocol.models.reports import Action, Fix, Report, ReportParams, ReportRow, Sums, Unlogged

from .ledger import Ledger

_MOST_TASKS = 100
_DAY_ZERO = date(1970, 1, 1)
_CAUSES = {"ping": "keep-warm renewed the cache"} | REASONS
_ALL_PROJECTS_NOTE = "A setting holds for all projects, so its saving is that of all."
_SUBSCRIPTION_NOTE = "An agent ran on a subscription: its dollars are those that the API would have charged."


async def build_report(
    db: Database,
    ledger: Ledger,
    params: ReportParams,
    now: float,
    replayed: advice.Replayed,
    titles: Callable[[list[str]], dict[str, str]],
) -> Report:
    if params.workspace is not None:
        params = params.model_copy(update={"workspace": workspace_root(params.workspace)})
    recorded = await asyncio.to_thread(read_recorded, db, params, now)
    losses = [
        (each, ledger.situation(each.source, recorded.routes.get(each.route_id or 0)))
        for each in recorded.losses
    ]
    if not recorded.cells:
        replayed = advice.Replayed([], [], [], False)
    # No remedy changes what a subscriber pays.
    paid = [(each, situation) for each, situation in losses if not each.subscription]
    mendable, was_frozen = [each for each, _ in paid if each.freezing == "mends"], recorded.saved_by_freezing
    freezing = freezing_action(mendable, ledger.config().gateway.freeze, was_frozen is not None)
    remedies = actions_from(fixes(pair for pair in paid if pair[0].freezing != "mends"))
    actions = advice.ranked([*replayed.actions, *freezing, *remedies])
    report = await asyncio.to_thread(_build, recorded, fixes(losses), actions, replayed, ledger, now)
    notes = _unrecorded_notes(db, params, now) + report.notes
    notes += _freezing_notes(recorded.saved_by_freezing)
    if params.workspace and (replayed.actions or replayed.policies):
        notes.append(_ALL_PROJECTS_NOTE)
    named = titles([task.key for task in report.by_task]) if params.titles else {}
    tasks = [task.model_copy(update={"detail": named.get(task.key, task.detail)}) for task in report.by_task]
    headline = report.headline if report.attempts else _why_empty(db, params)
    report = report.model_copy(update={"by_task": tasks, "notes": notes, "headline": headline})
    return report.model_copy(update={"text": report_lines(report, params.text)}) if params.text else report


def _why_empty(db: Database, params: ReportParams) -> str:
    if not has_requests(db, None):
        return "No requests are recorded yet. `promptfreeze import` reads your agents' past sessions."
    if not has_requests(db, params.workspace):
        return f"No requests are recorded in {params.workspace}, but there are some in other folders."
    days = "today" if params.days == 1 else f"in the last {params.days} days"
    where = " in this folder" if params.workspace else ""
    return f"No requests were made {days}{where}, but there are earlier ones."


def _build(
    recorded: Recorded,
    found: list[Fix],
    actions: list[Action],
    replayed: advice.Replayed,
    ledger: Ledger,
    now: float,
) -> Report:
    cells, total = recorded.cells, sums(recorded.cells)
    labels = {route_id: route.label for route_id, route in recorded.routes.items()}
    models = {route_id: route.model for route_id, route in recorded.routes.items()}
    dates = {day: (_DAY_ZERO + timedelta(days=day)).isoformat() for day in {cell.day for cell in cells}}
    projects = project_names({cell.workspace for cell in cells})

    def rows(key: Callable[[Cell], str]) -> list[ReportRow]:
        return [row(name, group) for name, group in grouped(cells, key).items()]

    # An agent's own total is at list prices.
    has_own_prices = any(each.prices or each.fee_percent for each in ledger.config().routes.values())
    unlogged = None if has_own_prices else recorded.unlogged
    causes = grouped(cells, lambda cell: cell.cause)
    tasks = grouped(cells, lambda cell: cell.task_id)
    pings = ping_sums(cells)
    measured = advice.measured_pings(pings, ledger.config().keep_warm) + replayed.measured
    subscribed = [cell.cost for cell in cells if cell.task_id in recorded.subscribed_tasks]
    uncounted = sum(cell.attempts for cell in causes.get("usage_unavailable", ()))
    known = advice.Known(uncounted, sum(subscribed), replayed.has_record)
    return Report(
        **dict(total),
        made_at=now,
        headline=advice.headline(total, known, actions, measured),
        advice=advice.best_advice(actions),
        actions=actions,
        measured=measured,
        fixes=found,
        notes=_notes(total)
        + _unlogged_notes(unlogged, recorded.imported_sessions)
        + [_SUBSCRIPTION_NOTE] * bool(subscribed),
        unlogged=unlogged,
        by_day=sorted(rows(lambda cell: dates[cell.day]), key=attrgetter("key")),
        by_month=sorted(rows(lambda cell: dates[cell.day][:7]), key=attrgetter("key")),
        by_cause=[row(cause, group, _CAUSES.get(cause)) for cause, group in causes.items()],
        by_route=rows(lambda cell: labels.get(cell.route_id or 0, "no route")),
        by_model=rows(lambda cell: models.get(cell.route_id or 0, "unknown")),
        by_agent=rows(lambda cell: cell.agent or "other"),
        by_project=rows(lambda cell: projects[cell.workspace]),
        by_task=[
            row(task_id, group, PurePath(group[0].workspace).name)
            for task_id, group in islice(tasks.items(), _MOST_TASKS)
        ],
        tasks=len(tasks),
        policies=replayed.policies,
        keep_warm=pings,
    )


def _unrecorded_notes(db: Database, params: ReportParams, now: float) -> list[str]:
    if not (count := count_unrecorded(db.path.parent, params.workspace, period_start(params, now))):
        return []
    return [
        f"The gateway passed on {plural(count, 'request')} that it could not record. The sums are too low."
    ]


def _freezing_notes(saved: float | None) -> list[str]:
    way_out = " `--no-freeze`, or freeze = false in config.toml, switches it off."
    return [] if saved is None else [saving_line(saved) + way_out * (saved < 0)]


def _unlogged_notes(unlogged: Unlogged | None, imported_sessions: int) -> list[str]:
    notes = []
    if unlogged and unlogged.share >= 0.0005:
        notes.append(
            f"Claude Code states its own total for {plural(unlogged.sessions, 'session')}. Of that, "
            f"{dollars(unlogged.cost)} ({unlogged.share:.1%}) has no usage line and is not in these sums: "
            "titles, side questions and answers that were cut off."
        )
    if (unchecked := imported_sessions - (unlogged.sessions if unlogged else 0)) > 0:
        notes.append(
            f"For {plural(unchecked, 'imported session')}, it is unknown how much has no usage line, such as "
            "titles and answers that were cut off. The bill may be higher than these sums."
        )
    return notes


def _notes(total: Sums) -> list[str]:
    if not total.unpriced_attempts:
        return []
    return [
        f"Of {plural(total.unpriced_attempts, 'request')} with an unknown price or a missing count, the sums "
        "have only the known part. A route's prices can be set in config.toml."
    ]
