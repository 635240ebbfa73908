"""Where a task stands against its current inputs. Nothing here writes."""

from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

from attrs import frozen

from promptfreeze.adapters.store.task_cache import TaskCache
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.background import Pacer
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.workspaces import Conventions, Workspaces
from promptfreeze.core.config import Config
from promptfreeze.core.prompt import freshness
from promptfreeze.core.prompt.effective_inputs import chosen_conventions, effective_inputs
from promptfreeze.core.prompt.input_table import Current, read_sections
from promptfreeze.core.prompt.sections import Section, Sections
from promptfreeze.core.prompt.snapshot import TaskRecord, digests_of, due_rebuild
from promptfreeze.core.request import CONTRACT_VERSION
from promptfreeze.core.routes import Route
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.inputs import Inputs
from promptfreeze_protocol.models.tasks import BuildReason, Freshness, Problem

TaskStatus = tuple[Route | None, Freshness, BuildReason | None, list[Problem]]
"""A task's route, freshness, due rebuild and problems."""
_LATEST_TASKS = 8


@frozen(eq=False)
class Assessment:
    task: TaskRecord
    current: Current
    sections: Sections
    told: Sections
    freshness: Freshness
    due: BuildReason | None
    skipped: list[Problem]


class FreshnessChecker:
    def __init__(
        self, tasks: TaskStore, config: UserConfig, routes: RouteBook, workspaces: Workspaces
    ) -> None:
        self._tasks = tasks
        self._config = config
        self._routes = routes
        self._workspaces = workspaces
        self._inputs: TaskCache[tuple[Config, Inputs, Inputs]] = TaskCache(tasks.watched)
        self._tools: WeakValueDictionary[str, Section] = WeakValueDictionary()
        self._assessments: TaskCache[Assessment] = TaskCache(tasks.watched)

    def inputs(self, task: TaskRecord) -> Inputs:
        config, known = self._config.current, self._inputs.get(task.id)
        if known is None or known[0] is not config or known[1] is not task.inputs:
            known = self._inputs.put(task.id, (config, task.inputs, self.effective(task.inputs)))
        return known[2]

    def effective(self, own: Inputs) -> Inputs:
        with self._config.explaining():
            return effective_inputs(self._config.current, own)

    def route(self, task: TaskRecord) -> Route | None:
        return self._route(self.inputs(task), task.snapshot.route_name)

    def for_new_task(self, root: str, own: Inputs) -> Current:
        inputs = self.effective(own)
        files = self._workspaces.get(root).inputs(chosen_conventions(inputs))
        return Current(inputs, self._route(inputs, None), files)

    def assess(self, task: TaskRecord) -> Assessment:
        """From the latest scan. Refuses if the task names a profile or a route that is gone."""
        inputs, route, workspace = self.inputs(task), self.route(task), self._workspaces.get(task.workspace)
        files = workspace.inputs(chosen_conventions(inputs))
        known = self._assessments.get(task.id)
        if known and not (known.current.inputs is inputs and known.current.route == route):
            known = None
        if known and known.task is task and known.current.files is files:
            return known
        current = Current(inputs, route, files)
        sections = self._sharing_tools(read_sections(current, known.sections if known else None))
        comparable = task.snapshot.contract_version == CONTRACT_VERSION
        told = self._tasks.sections(task.snapshot.told)
        assessment = Assessment(
            task=task,
            current=current,
            sections=sections,
            told=told,
            freshness=freshness.compare(told, sections, workspace.uri_of)
            if comparable
            else freshness.UNKNOWN,
            due=due_rebuild(task, digests_of(sections), route),
            skipped=workspace.skipped(files.scan),
        )
        return self._assessments.put(task.id, assessment)

    def status(self, task: TaskRecord) -> TaskStatus:
        assessment = self.assess(task)
        return assessment.current.route, assessment.freshness, assessment.due, assessment.skipped

    async def check(self, root: str, task_ids: Iterable[str], *also: Conventions) -> None:
        """Look at the config and the files again, since a watcher's event is only a hint."""
        self._config.reload()
        wanted, pacer = set(also), Pacer()
        for task_id in task_ids:
            with suppress(Refusal):
                wanted.add(chosen_conventions(self.inputs(self._tasks.get(task_id))))
            await pacer.let_others_run()
        await self._workspaces.get(root).check(*wanted)

    async def check_task(self, task: TaskRecord) -> None:
        await self.check(task.workspace, [task.id])

    async def check_workspace(self, root: str) -> None:
        """For the conventions of its latest tasks. Those of an older one are scanned when it is loaded."""
        await self.check(root, [each.id for each in self._tasks.listed(root, limit=_LATEST_TASKS)])

    async def load(self, task: TaskRecord) -> None:
        """Enough for `assess`, without touching the disk if the workspace is being watched."""
        await self._workspaces.get(task.workspace).load(chosen_conventions(self.inputs(task)))

    def forget(self, task_id: str) -> None:
        self._inputs.forget(task_id)
        self._assessments.forget(task_id)

    def _sharing_tools(self, sections: Sections) -> Sections:
        """Tasks with equal tools hold one copy of them."""
        return {
            kind: self._tools.setdefault(section.digest, section) if kind == "tools" else section
            for kind, section in sections.items()
        }

    def _route(self, inputs: Inputs, chosen_before: str | None) -> Route | None:
        return None if inputs.route is None else self._routes.resolve(inputs.route, chosen_before)
