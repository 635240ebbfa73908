"""Building, rebuilding and amending a task's snapshot."""

from collections.abc import Callable
from functools import partial

from attrs import define, evolve, field
from cachetools import LRUCache

from promptfreeze.adapters.store.context_file import ContextFiles
from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.app.request_states import RequestStates
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.prompt import snapshot as snapshots
from promptfreeze.core.prompt.freshness import splits_cache
from promptfreeze.core.prompt.input_table import Current, read_sections
from promptfreeze.core.prompt.kernel_change import kernel_change
from promptfreeze.core.prompt.rendering import Rendered, render
from promptfreeze.core.prompt.sections import Sections
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord
from promptfreeze.core.prompt.tool_profile import ToolOwners, with_owners_of
from promptfreeze.core.routes import Route
from promptfreeze.providers.compile.compiler import cache_key, cached_params
from promptfreeze_protocol.models.inputs import RequestParams, Runtime
from promptfreeze_protocol.models.tasks import BuildReason, PromptTool

from .freshness import Assessment, FreshnessChecker
from .publisher import Publisher

_KEPT_TOKENS = 2_000_000


@define
class Snapshots:
    """The methods that write need the caller's transaction."""

    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _context_files: ContextFiles
    _ledger: Ledger
    _workspaces: Workspaces
    _keep_warm: CacheWarmer
    _states: RequestStates
    _freshness: FreshnessChecker
    _publisher: Publisher
    _rendered: LRUCache[tuple[tuple[tuple[str, str], ...], ToolOwners], Rendered] = field(
        init=False,
        factory=lambda: LRUCache(_KEPT_TOKENS, lambda rendered: min(rendered.tokens + 1_000, _KEPT_TOKENS)),
    )
    _cache_keys: LRUCache[tuple[str, str, str | None, Route], str | None] = field(
        init=False, factory=lambda: LRUCache(256)
    )

    def rendered(self, snapshot: Snapshot) -> Rendered:
        built, owners = snapshot.built, snapshot.tool_owners
        known = self._rendered.get((tuple(built.items()), owners))
        return known or self._render(self._tasks.sections(built), snapshot.runtime, owners)

    def told_tools(self, snapshot: Snapshot) -> tuple[PromptTool, ...]:
        """Those that were frozen, and those that were appended since."""
        return self.rendered(
            evolve(snapshot, built=snapshot.told) if snapshot.has_late_tools else snapshot
        ).tool_profile

    def rendered_anew(self, assessment: Assessment) -> Rendered:
        """What a rebuild would give."""
        owners = self.tool_owners(assessment.task.snapshot)
        return self._render(assessment.sections, assessment.current.runtime, owners)

    def _render(self, sections: Sections, runtime: Runtime, owners: ToolOwners) -> Rendered:
        # The runtime is among the sections, so their digests say it all.
        key = (tuple(snapshots.digests_of(sections).items()), owners)
        return self._rendered.get(key) or self._rendered.setdefault(key, render(sections, runtime, owners))

    def tool_owners(self, snapshot: Snapshot) -> ToolOwners:
        return with_owners_of(self.rendered(snapshot).tool_profile, snapshot.tool_owners)

    def cache_key(self, task: TaskRecord, route: Route) -> str | None:
        namespace = task.snapshot.cache_namespace
        key = (task.id + task.workspace, task.snapshot.hash, namespace, route)
        if key not in self._cache_keys:
            self._cache_keys[key] = cache_key(
                route,
                self.rendered(task.snapshot).kernel,
                task_namespace=namespace or task.id,
                workspace_namespace=namespace or task.first_workspace or task.workspace,
            )
        return self._cache_keys[key]

    def params(self, task: TaskRecord) -> RequestParams:
        """The frozen ones, with the output limit of now."""
        current = self._freshness.inputs(task).params
        limit = current.max_output_tokens if current else None
        return task.snapshot.params.model_copy(update={"max_output_tokens": limit})

    def first(self, current: Current) -> tuple[Snapshot, Sections]:
        sections = read_sections(current)
        prompt_hash = self._render(sections, current.runtime, ()).hash
        return snapshots.build(current, sections, prompt_hash, "task_start", self._clock()), sections

    def rebuild(self, assessment: Assessment, reason: BuildReason) -> TaskRecord:
        task, current = assessment.task, assessment.current
        # A missing folder would otherwise look like one without rules.
        self._workspaces.get(task.workspace).require_folder()
        rendered = self.rendered_anew(assessment)
        snapshot = snapshots.build(
            current,
            assessment.sections,
            rendered.hash,
            reason,
            self._clock(),
            task.snapshot,
            assessment.freshness,
        )
        snapshot = evolve(snapshot, tool_owners=self.tool_owners(task.snapshot))
        if snapshot.epoch != task.snapshot.epoch:
            change = kernel_change(self.rendered(task.snapshot).kernel, rendered.kernel)
            snapshot = evolve(snapshot, first_change=change)
        compacted = None
        if reason == assessment.due and self._tells_nothing_new(assessment):
            snapshot, compacted = snapshots.relabelled(task.snapshot, snapshot), task.compacted_thread_id
        if snapshot.epoch != task.snapshot.epoch or _splits_cache(assessment):
            self._keep_warm.disarm_task(task.id)
        if snapshot.built.get("profile") != task.snapshot.built.get("profile"):
            self.leave_profile(task.id)
        return self.save(evolve(task, snapshot=snapshot, compacted_thread_id=compacted), assessment.sections)

    def leave_profile(self, task_id: str) -> None:
        """Its evidence, and the requests prepared under it, say nothing of the next profile."""
        self._ledger.reset_health(task_id)
        for thread in self._threads.with_requests(task_id):
            if self._states.verdict(thread, "discard") == "go":
                self._threads.put(evolve(thread, request=None))

    def amend(self, assessment: Assessment, snapshot: Snapshot) -> TaskRecord:
        task = assessment.task
        self._workspaces.get(task.workspace).require_folder()
        return self.save(evolve(task, snapshot=snapshot), assessment.sections)

    def rebuild_if_due(self, task: TaskRecord) -> TaskRecord:
        assessment = self._freshness.assess(task)
        if assessment.due is None:
            return task
        with self._db.transaction():
            if assessment.due == "post_compaction" and self._would_cost_another_thread(assessment):
                return self.save(evolve(task, compacted_thread_id=None), {})
            task = self.rebuild(assessment, assessment.due)
        # A switch that kept the amendments leaves a compaction's rebuild due.
        return self.rebuild_if_due(task) if task.compacted_thread_id else task

    def changes_bytes(self, assessment: Assessment) -> bool:
        return snapshots.changes_bytes(assessment.task.snapshot, self.rendered_anew(assessment).hash)

    def rebuild_misses(self, assessment: Assessment) -> bool:
        return self.changes_bytes(assessment) or _splits_cache(assessment)

    def still_reads(self, task_id: str, route: Route) -> bool:
        """Whether the task's next request would read what its last one left in the route's cache."""
        assessment = self._freshness.assess(self._tasks.get(task_id))
        if assessment.current.route is None or assessment.current.route.endpoint != route.endpoint:
            return False
        # The rebuild after a compaction gives way to a thread that is warm.
        is_due = assessment.due not in (None, "post_compaction")
        return not (is_due and self.rebuild_misses(assessment)) or self._tells_nothing_new(assessment)

    def save(self, task: TaskRecord, sections: Sections) -> TaskRecord:
        self._tasks.put(task, self._clock())
        # An open request keeps the snapshot that it was frozen with.
        frozen = [t.request.snapshot.digests for t in self._threads.with_requests(task.id) if t.request]
        self._tasks.keep_sections(task.id, sections.values(), task.snapshot.digests.union(*frozen))
        self._db.after_commit(partial(self.restore_file, task))
        self._publisher.announce(task.id)
        return task

    def restore_file(self, task: TaskRecord) -> None:
        self._context_files.restore(task, self.rendered(task.snapshot))

    def _tells_nothing_new(self, assessment: Assessment) -> bool:
        """A switch of mode or profile is due, and the amendments have brought the prompt up to date."""
        task = assessment.task
        if not task.snapshot.is_amended or assessment.due in (None, "post_compaction"):
            return False
        if assessment.freshness.status == "unknown" or _splits_cache(assessment):
            return False
        if assessment.current.route and not task.snapshot.fits(assessment.current.route):
            return False
        told = self._render(assessment.told, task.snapshot.runtime, task.snapshot.tool_owners)
        same_calls = task.snapshot.runtime.native_tools == assessment.current.runtime.native_tools
        return same_calls and told.hash == self.rendered_anew(assessment).hash

    def _would_cost_another_thread(self, assessment: Assessment) -> bool:
        task = assessment.task
        others = self._ledger.warm_threads(task) - {task.compacted_thread_id}
        return bool(others) and self.changes_bytes(assessment)


def _splits_cache(assessment: Assessment) -> bool:
    old, new = map(cached_params, (assessment.task.snapshot.params, assessment.current.frozen_params))
    return splits_cache(assessment.freshness, params_split=old != new)
