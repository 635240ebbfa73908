"""Where an observed task stands: what its agent last sent, against the files of now."""

from attrs import define

from promptfreeze.adapters.store.observed import ConversationStore
from promptfreeze.app.config import UserConfig
from promptfreeze.app.routes import RouteBook
from promptfreeze.app.tasks.freshness import TaskStatus
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.inputs.conventions import DEFAULT_CONVENTIONS
from promptfreeze.core.observed.freshness import compare_sent
from promptfreeze.core.prompt.freshness import FRESH
from promptfreeze.core.prompt.snapshot import TaskRecord

from .routes import observed_route


@define
class ObservedStatus:
    _conversations: ConversationStore
    _config: UserConfig
    _routes: RouteBook
    _workspaces: Workspaces

    def of(self, task: TaskRecord) -> TaskStatus:
        conversation = self._conversations.get(task.id)
        route = observed_route(
            self._routes, self._config.current, conversation.api, conversation.base_url, conversation.model
        )
        # A subagent ends within its parent's turn, and nobody can act on its prompt afterwards.
        if conversation.last is None or conversation.is_subagent:
            return route, FRESH, None, []
        workspace = self._workspaces.get(task.workspace)
        scan = workspace.inputs(DEFAULT_CONVENTIONS).scan
        return route, compare_sent(conversation.last.files, scan, workspace.uri_of), None, []
