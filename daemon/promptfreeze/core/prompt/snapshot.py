"""A task, and the frozen prompt that it owns."""

from collections.abc import Container, Mapping
from typing import Literal

from attrs import evolve, field, frozen

from promptfreeze.core.hashing import digest
from promptfreeze.core.request import CONTRACT_VERSION
from promptfreeze.core.routes import Route
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.inputs import Inputs, RequestParams, Runtime
from promptfreeze_protocol.models.tasks import Amendment, BuildReason, Freshness, FrozenInfo

from .input_table import INPUTS, Current
from .sections import Sections
from .tool_profile import ToolOwners

_MOST_NAMED_SOURCES = 20


@frozen(eq=False)
class Snapshot:
    hash: str
    reason: BuildReason
    built_at: float
    contract_version: int
    built: dict[str, str]
    """The digest of each kind's section in the prompt."""
    told: dict[str, str]
    """The same after the amendments: the freshness baseline."""
    runtime: Runtime
    params: RequestParams
    amendments: tuple[Amendment, ...] = ()
    epoch: int = 0
    """Counts the rebuilds that changed what the model sees."""
    cache_namespace: str | None = None
    route_name: str | None = None
    changed: tuple[str, ...] = ()
    """The files and servers behind the latest such rebuild."""
    first_change: Cause | None = None
    """The tools or the line that it changed."""
    tool_owners: ToolOwners = ()
    """From the task's earlier snapshots."""
    sends_late_betas: bool = False
    """False for a prompt that version 0.1.0 froze. Its requests had none."""
    has_late_tools: bool = False
    late_effort: str | None = None
    """The effort that was appended last. `params` keeps the first."""

    @property
    def is_amended(self) -> bool:
        return bool(self.amendments or self.has_late_tools or self.late_effort)

    def fits(self, route: Route) -> bool:
        """Whether a route takes what was appended."""
        sends, facts = route.sends_late_updates, route.facts
        if self.has_late_tools and not (sends and facts.late_tools):
            return False
        return not self.late_effort or (sends and facts.late_effort)

    @property
    def digests(self) -> set[str]:
        return {*self.built.values(), *self.told.values()}


@frozen(eq=False)
class TaskRecord:
    id: str
    workspace: str
    """A real, absolute path."""
    root_thread_id: str
    created_at: float
    snapshot: Snapshot
    inputs: Inputs = field(factory=Inputs)
    kind: Literal["managed", "observed"] = "managed"
    title: str | None = None
    parent_id: str | None = None
    closed: bool = False
    compacted_thread_id: str | None = None
    """Set while a `post_compaction` rebuild is pending."""
    first_workspace: str | None = None
    """Where the task began, if its folder has moved. Its cache key still comes from that path."""
    frozen: FrozenInfo | None = None
    frozen_ids: tuple[str, ...] = ()
    """The prompts that a gateway has frozen for it, the current one last."""


def build(
    current: Current,
    sections: Sections,
    prompt_hash: str,
    reason: BuildReason,
    now: float,
    previous: Snapshot | None = None,
    freshness: Freshness | None = None,
) -> Snapshot:
    digests = digests_of(sections)
    snapshot = Snapshot(
        hash=prompt_hash,
        reason=reason,
        built_at=now,
        contract_version=CONTRACT_VERSION,
        built=digests,
        told=digests,
        runtime=current.runtime,
        params=current.frozen_params,
        cache_namespace=current.inputs.cache_namespace,
        route_name=current.route.name if current.route else None,
        sends_late_betas=True,
    )
    if previous is None:
        return snapshot
    if not changes_bytes(previous, prompt_hash):
        return evolve(
            snapshot,
            epoch=previous.epoch,
            changed=previous.changed,
            first_change=previous.first_change,
            sends_late_betas=previous.sends_late_betas,
        )
    names = [item.name for change in freshness.changes for item in change.items] if freshness else []
    return evolve(snapshot, epoch=previous.epoch + 1, changed=tuple(names[:_MOST_NAMED_SOURCES]))


def changes_bytes(snapshot: Snapshot, prompt_hash: str) -> bool:
    """Whether a rebuild would cost a miss. Folding amendments in takes them out of each history."""
    outdated = snapshot.contract_version != CONTRACT_VERSION
    return snapshot.hash != prompt_hash or snapshot.is_amended or outdated


def amended(snapshot: Snapshot, sections: Sections, text: str, late_kinds: Container[str]) -> Snapshot:
    """The snapshot once the model has been told `text`, which carries every change to the system prompt.

    The changes of `late_kinds` reach it as late updates.
    """
    current = digests_of(sections)
    told = {
        row.kind: baseline[row.kind]
        for row in INPUTS
        if row.kind
        in (baseline := current if row.place == "system" or row.kind in late_kinds else snapshot.told)
    }
    identity = digest(f"{snapshot.epoch} {len(snapshot.amendments)} {text}")[:16]
    added = (Amendment(id=identity, text=text),) if text else ()
    return evolve(snapshot, told=told, amendments=snapshot.amendments + added)


def relabelled(snapshot: Snapshot, rebuilt: Snapshot) -> Snapshot:
    """In place of a rebuild that would tell the model nothing new. The amendments stay where they are."""
    kept = {row.kind for row in INPUTS if row.place != "setting"}
    first_effort = {"effort": snapshot.params.effort} if snapshot.late_effort else {}
    built = {
        row.kind: source[row.kind]
        for row in INPUTS
        if row.kind in (source := snapshot.built if row.kind in kept else rebuilt.built)
    }
    return evolve(
        snapshot,
        reason=rebuilt.reason,
        built_at=rebuilt.built_at,
        built=built,
        told=rebuilt.told,
        runtime=rebuilt.runtime,
        params=rebuilt.params.model_copy(update=first_effort),
        route_name=rebuilt.route_name,
    )


def due_rebuild(task: TaskRecord, current: Mapping[str, str], route: Route | None) -> BuildReason | None:
    """Derived from stored values only, so that a pending rebuild survives a restart."""
    built = task.snapshot.built
    forced = {row.forces for row in INPUTS if built.get(row.kind) != current.get(row.kind)}
    if "capability_change" in forced or task.snapshot.contract_version != CONTRACT_VERSION:
        return "capability_change"
    if route and not task.snapshot.fits(route):
        return "capability_change"
    if "mode_switch" in forced:
        return "mode_switch"
    return "post_compaction" if task.compacted_thread_id else None


def digests_of(sections: Sections) -> dict[str, str]:
    return {kind: section.digest for kind, section in sections.items()}
