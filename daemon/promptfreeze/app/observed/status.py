"""Where an observed task stands: what its agent last sent, against the files of now."""

from collections.abc import Callable

from attrs import define, evolve, field
from cachetools import LRUCache

from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.freshness import TaskStatus
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.inputs.sources import Scan
from promptfreeze.core.observed.followed import Followed, after_running, began, text_hash
from promptfreeze.core.observed.freshness import Difference, differences, freshness_of, preview_of
from promptfreeze.core.observed.matching import sendable_text
from promptfreeze.core.prompt.change_text import change_line
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.transcripts import OVER_AFTER_SECONDS
from promptfreeze_protocol.models.observed import ObservedPrompt, ObserveRequestParams
from promptfreeze_protocol.models.tasks import Freshness, RefreshPreview

from .logged_routes import route_of

_ENDED = Freshness(status="fresh", ended=True)
_CHARACTERS_KEPT = 4_000_000


@define
class ObservedStatus:
    _clock: Callable[[], float]
    _tasks: TaskStore
    _conversations: ConversationStore
    _config: UserConfig
    _routes: RouteBook
    _workspaces: Workspaces
    _texts: LRUCache[str, str] = field(
        init=False, factory=lambda: LRUCache(_CHARACTERS_KEPT, lambda text: len(text) + 100)
    )
    """By hash: the files as they were on disk when an agent sent them. For `diff`, and never stored."""

    def of(self, task: TaskRecord) -> TaskStatus:
        conversation = self._conversations.get(task.id)
        route = route_of(self._routes, self._config.current, conversation)
        if self._has_ended(task):
            return route, _ENDED, None, []
        uri_of = self._workspaces.get(task.workspace).uri_of
        return route, freshness_of(self._differences(task), uri_of), None, []

    async def preview(self, task: TaskRecord) -> RefreshPreview:
        workspace = self._workspaces.get(task.workspace)
        await workspace.check(DEFAULT_CONVENTIONS)
        task = self._tasks.get(task.id)
        found = [] if self._has_ended(task) else self._differences(task)
        preview = preview_of(found, self._texts, workspace.uri_of)
        return preview.model_copy(update={"summaries": list(map(change_line, preview.changes))})

    def note(self, task_id: str, seen: ObserveRequestParams, is_turn: bool) -> None:
        """Once the disk is checked and the request is recorded. A subagent's counts for its parent too."""
        task, prompt = self._tasks.get(task_id), seen.prompt
        scan = self._workspaces.get(task.workspace).inputs(DEFAULT_CONVENTIONS).scan
        self._keep_texts(prompt, scan)

        def noted(followed: Followed) -> Followed:
            return evolve(after_running(followed, prompt.bodies, scan), ended=False, files=None)

        for each in filter(None, (task.id, task.parent_id)):
            self._change(each, noted)
        if is_turn and seen.freezing and seen.freezing.has_other_start:
            # What went out holds the old texts too, with their withdrawal.
            self._change(task.id, lambda followed: evolve(followed, files=tuple(prompt.files)))
        if is_turn and not task.parent_id:
            self._change(task.id, lambda followed: began(followed, seen.speaker.agent, prompt, scan))

    def end(self, task_id: str) -> None:
        if (task := self._tasks.readable(task_id)) and task.kind == "observed":
            self._change(task_id, lambda followed: evolve(followed, ended=True))

    def _change(self, task_id: str, change: Callable[[Followed], Followed]) -> None:
        conversation = self._conversations.get(task_id)
        if (followed := change(conversation.followed)) != conversation.followed:
            self._conversations.replace(evolve(conversation, followed=followed))

    def _keep_texts(self, prompt: ObservedPrompt, scan: Scan) -> None:
        paths = {file.path for file in (*prompt.files, *prompt.bodies) if file.hash not in self._texts}
        for source in scan.sources if paths else ():
            for text in (sendable_text(source), source.body) if source.path in paths else ():
                self._texts[text_hash(text)] = text

    def _has_ended(self, task: TaskRecord) -> bool:
        is_idle = self._clock() - self._tasks.updated_at(task.id) > OVER_AFTER_SECONDS
        return task.closed or self._conversations.get(task.id).followed.ended or is_idle

    def _differences(self, task: TaskRecord) -> list[Difference]:
        conversation = self._conversations.get(task.id)
        followed = conversation.followed
        sent = conversation.last.files if followed.files is None and conversation.last else followed.files
        if conversation.is_subagent:
            # It ends within its parent's turn, so a later edit is no concern of its own.
            sent = ()
        if not (sent or followed.old_bodies or followed.places):
            return []
        scan = self._workspaces.get(task.workspace).inputs(DEFAULT_CONVENTIONS).scan
        return list(differences(sent or (), followed, scan))
