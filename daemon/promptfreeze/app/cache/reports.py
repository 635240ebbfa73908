"""Builds a report from the ledger's record."""

import asyncio
from collections.abc import Callable
from datetime import date, timedelta
from itertools import islice

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.reports import Recorded, describe_tasks, read_recorded
from promptfreeze.adapters.unrecorded import count_unrecorded
from promptfreeze.app.uris import workspace_root
from promptfreeze.core.cache import advice, keep_warm
from promptfreeze.core.cache.causes import REASONS
from promptfreeze.core.cache.fixes import fixes
from promptfreeze.core.cache.report import grouped, ping_sums, row, sums
from promptfreeze.core.wording import plural
from promptfreeze_protocol.models.reports import Fix, Report, ReportParams, Sums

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
    return report.model_copy(
        update={
            "by_task": [task.model_copy(update={"detail": details.get(task.key)}) for task in report.by_task],
            "notes": _unrecorded_notes(db, params, now)
            + report.notes
            + [_SUBSCRIPTION_NOTE] * has_subscription,
        }
    )


def _build(recorded: Recorded, found: list[Fix], ledger: Ledger, now: float) -> Report:
    cells, total = recorded.cells, sums(recorded.cells)
    labels = {route_id: route.label for route_id, route in recorded.routes.items()}
    days = sorted(grouped(cells, lambda cell: cell.day).items())
    causes = grouped(cells, lambda cell: cell.cause)
    routes = grouped(cells, lambda cell: labels.get(cell.route_id or 0, "no route"))
    tasks = grouped(cells, lambda cell: cell.task_id)
    replays = advice.replay_consents(_replayable(recorded, ledger, now), ledger.config().keep_warm)
    best = advice.best_advice(found, replays) if total.avoidable else None
    return Report(
        **dict(total),
        made_at=now,
        headline=advice.headline(total, best),
        advice=best,
        fixes=found,
        notes=_notes(total),
        by_day=[row((_DAY_ZERO + timedelta(days=day)).isoformat(), group) for day, group in days],
        by_cause=[row(cause, group, _CAUSES.get(cause)) for cause, group in causes.items()],
        by_route=[row(label, group) for label, group in routes.items()],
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


def _notes(total: Sums) -> list[str]:
    if not total.unpriced_attempts:
        return []
    return [
        f"Of {plural(total.unpriced_attempts, 'request')} with an unknown price or a missing count, the sums "
        "have only the known part. A route's prices can be set in config.toml."
    ]
