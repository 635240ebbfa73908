"""Builds a report from the ledger's record."""

import asyncio
from collections.abc import Callable
from datetime import date, timedelta
from itertools import islice
from operator import attrgetter

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.reports import Recorded, describe_tasks, read_recorded
from promptfreeze.adapters.unrecorded import count_unrecorded
from promptfreeze.app.uris import workspace_root
from promptfreeze.core.cache import advice, keep_warm
from promptfreeze.core.cache.causes import REASONS
from promptfreeze.core.cache.fixes import fixes
from promptfreeze.core.cache.report import Cell, grouped, ping_sums, project_names, row, sums
from promptfreeze.core.cache.report_text import report_lines
from promptfreeze.core.wording import dollars, plural
from promptfreeze_protocol.models.reports import Fix, Report, ReportParams, ReportRow, Sums, Unlogged

from .ledger import Ledger

_MOST_TASKS = 100
_DAY_SECONDS = 86_400
_DAY_ZERO = date(1970, 1, 1)
_CAUSES = {"ping": "keep-warm renewed the cache"} | REASONS
_SUBSCRIPTION_NOTE = "An agent ran on a subscription: its dollars are those that the API would have charged."


async def build_report(
    db: Database,
    ledger: Ledger,
    params: ReportParams,
    now: float,
    titles: Callable[[list[str]], dict[str, str]],
) -> Report:
    if params.workspace is not None:
        params = params.model_copy(update={"workspace": workspace_root(params.workspace)})
    recorded = await asyncio.to_thread(read_recorded, db, params, now)
    found = fixes(
        (each, ledger.situation(each.source, recorded.routes.get(each.route_id or 0)))
        for each in recorded.losses
    )
    report = await asyncio.to_thread(_build, recorded, found, ledger, now)
    task_ids = [task.key for task in report.by_task]
    details, has_subscription = describe_tasks(db, task_ids)
    if params.titles:
        details |= {task_id: title for task_id, title in titles(task_ids).items() if title}
    report = report.model_copy(
        update={
            "by_task": [task.model_copy(update={"detail": details.get(task.key)}) for task in report.by_task],
            "notes": _unrecorded_notes(db, params, now)
            + report.notes
            + [_SUBSCRIPTION_NOTE] * has_subscription,
        }
    )
    return report.model_copy(update={"text": report_lines(report, params.text)}) if params.text else report


def _build(recorded: Recorded, found: list[Fix], ledger: Ledger, now: float) -> Report:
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
    replays = advice.replay_consents(_replayable(recorded, ledger, now), ledger.config().keep_warm)
    best = advice.best_advice(found, replays) if total.avoidable else None
    return Report(
        **dict(total),
        made_at=now,
        headline=advice.headline(total, best),
        advice=best,
        fixes=found,
        notes=_notes(total) + _unlogged_notes(unlogged),
        unlogged=unlogged,
        by_day=sorted(rows(lambda cell: dates[cell.day]), key=attrgetter("key")),
        by_month=sorted(rows(lambda cell: dates[cell.day][:7]), key=attrgetter("key")),
        by_cause=[row(cause, group, _CAUSES.get(cause)) for cause, group in causes.items()],
        by_route=rows(lambda cell: labels.get(cell.route_id or 0, "no route")),
        by_model=rows(lambda cell: models.get(cell.route_id or 0, "unknown")),
        by_agent=rows(lambda cell: cell.agent or "other"),
        by_project=rows(lambda cell: projects[cell.workspace]),
        by_task=[row(task_id, group) for task_id, group in islice(tasks.items(), _MOST_TASKS)],
        tasks=len(tasks),
        policies=replays,
        keep_warm=ping_sums(cells),
    )


def _replayable(recorded: Recorded, ledger: Ledger, now: float) -> list[advice.Replayable]:
    found = []
    for (route_id, can_choose_ttl), turns in recorded.turns.items():
        route = recorded.routes[route_id]
        tariff, facts = ledger.tariff(route, now), route.facts
        # A request that we compile carries no cache field until its route is enabled.
        if keep_warm.can_replay(tariff, facts) and (route.rollout == "enabled" or not can_choose_ttl):
            found.append(
                advice.Replayable(keep_warm.summarise(turns, facts, now), tariff, facts, can_choose_ttl)
            )
    return found


def _unrecorded_notes(db: Database, params: ReportParams, now: float) -> list[str]:
    today_began = now - (now + params.utc_offset_minutes * 60) % _DAY_SECONDS
    since = today_began - (params.days - 1) * _DAY_SECONDS if params.days else 0
    if not (count := count_unrecorded(db.path.parent, params.workspace, since)):
        return []
    return [
        f"The gateway passed on {plural(count, 'request')} that it could not record. The sums are too low."
    ]


def _unlogged_notes(unlogged: Unlogged | None) -> list[str]:
    if unlogged is None or unlogged.share < 0.0005:
        return []
    return [
        f"Claude Code states its own total for {plural(unlogged.sessions, 'session')}. Of that, "
        f"{dollars(unlogged.cost)} ({unlogged.share:.1%}) has no usage line and is not in these sums: "
        "titles, side questions and answers that were cut off."
    ]


def _notes(total: Sums) -> list[str]:
    if not total.unpriced_attempts:
        return []
    return [
        f"Of {plural(total.unpriced_attempts, 'request')} with an unknown price or a missing count, the sums "
        "have only the known part. A route's prices can be set in config.toml."
    ]
