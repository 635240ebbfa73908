"""Appending a change of tools or of effort, where the route allows that."""

from attrs import define, evolve, frozen

from promptfreeze.app.cache.ledger import Ledger
from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.prompt.late_updates import tools_update
from promptfreeze.core.prompt.snapshot import TaskRecord, amended
from promptfreeze.core.prompt.tool_profile import tools_json, with_owners_of
from promptfreeze.core.request import LateUpdate
from promptfreeze.providers.compile.late import free_changes

from .freshness import Assessment
from .snapshots import Snapshots

_TOOL_KINDS = ("tools", "mcp_tools")


@frozen
class Appendable:
    """Of the changes that are no text."""

    kinds: frozenset[str]
    update: LateUpdate

    @property
    def tokens(self) -> int:
        return estimate_tokens(tools_json(self.update.tools, ())) if self.update.tools else 0


@define
class Appends:
    _ledger: Ledger
    _snapshots: Snapshots

    def appendable(self, assessment: Assessment) -> Appendable:
        changed = {change.kind for change in assessment.freshness.changes} & {*_TOOL_KINDS, "params"}
        # A host that builds its own requests would not send these, or the headers that they need.
        if not changed or self._ledger.store.has_reports(assessment.task.id):
            return Appendable(frozenset(), LateUpdate())
        tools = self._new_tools(assessment) if changed - {"params"} else None
        effort = self._new_effort(assessment) if "params" in changed else None
        kinds = [*(_TOOL_KINDS if tools else ()), *(("params",) if effort else ())]
        return Appendable(frozenset(kinds), evolve(tools or LateUpdate(), effort=effort))

    def amend(self, assessment: Assessment, text: str) -> TaskRecord:
        """Needs the caller's transaction."""
        task, late = assessment.task, self.appendable(assessment)
        snapshot = amended(task.snapshot, assessment.sections, text, late.kinds)
        if late.update.tools:
            owners = with_owners_of(late.update.tools, self._snapshots.tool_owners(task.snapshot))
            snapshot = evolve(snapshot, has_late_tools=True, tool_owners=owners)
        snapshot = evolve(snapshot, late_effort=late.update.effort or snapshot.late_effort)
        return self._snapshots.amend(assessment, snapshot)

    def _new_tools(self, assessment: Assessment) -> LateUpdate | None:
        """A tool cannot be withdrawn, nor one added that the frozen runtime does not allow."""
        snapshot = assessment.task.snapshot
        if assessment.current.runtime != snapshot.runtime or not snapshot.runtime.native_tools:
            return None
        told, wanted = (
            self._snapshots.told_tools(snapshot),
            self._snapshots.rendered_anew(assessment).tool_profile,
        )
        update = tools_update(told, wanted)
        is_all_kept = {tool.name for tool in told} <= {tool.name for tool in wanted}
        return update if is_all_kept and update.tools and self._is_free(assessment, update) else None

    def _new_effort(self, assessment: Assessment) -> str | None:
        frozen, wanted = assessment.task.snapshot.params, assessment.current.frozen_params
        is_only_change = dict(frozen) | {"effort": wanted.effort} == dict(wanted)
        is_free = is_only_change and self._is_free(assessment, LateUpdate(effort=wanted.effort))
        return wanted.effort if is_free else None

    def _is_free(self, assessment: Assessment, update: LateUpdate) -> bool:
        snapshot, route = assessment.task.snapshot, assessment.current.route
        changes = route and free_changes(
            update, route, self._snapshots.rendered(snapshot).kernel, snapshot.params
        )
        return bool(changes) and all(snapshot.sends_late_betas or not each.beta for each in changes or ())
