"""Tasks, their snapshots and their freshness."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from .base import Command, Id, JsonObject, Model, Open, Params
from .inputs import ApiFormat, Inputs, RouteInfo, RouteSpec, Runtime, Tool
from .usage import Attempt, Cost, Health, KeepWarm, Purpose
from .view import TaskView

BuildReason = Literal["task_start", "capability_change", "manual", "mode_switch", "post_compaction"]
Strategy = Literal["rebuild", "append"]
Action = Literal["show", "diff", "refresh", "pauseKeepWarm", "resumeKeepWarm", "close", "reopen", "delete"]
Title = Annotated[str, Field(max_length=2000)]


class ChangedItem(Model):
    name: str
    uri: str | None = None
    change: Open[Literal["added", "changed", "removed"]]


class Change(Model):
    kind: str
    summary: str
    """Free of names and content."""
    items: list[ChangedItem] = []


class Freshness(Model):
    status: Open[Literal["fresh", "stale", "unknown"]]
    changes: list[Change] = []
    ended: bool | None = None
    """True for an observed session that is over. It has no prompt left to be stale."""


class SnapshotInfo(Model):
    hash: str
    reason: Open[BuildReason]
    built_at: float
    due: Open[BuildReason] | None = None
    """The rebuild that the next `getPrompt` or `prepareRequest` will carry out."""


class Problem(Model):
    """A skipped file, a broken config, a missing workspace or a damaged store."""

    kind: Open[Literal["config", "workspace", "watcher", "skipped", "store"]] | None = None
    uri: str
    message: str


class FrozenInfo(Model):
    """Of an observed task whose last turn went through a gateway with `--freeze`."""

    frozen_at: float | None = None
    amendments: int = 0
    appended_tools: int = 0
    appended_tokens: int = 0
    is_rebuild_due: bool = False
    """The agent's next request is frozen as it sends it."""
    is_held_back: bool = False
    """Cache markers are missing that the route's rollout does not allow."""
    not_frozen: str | None = None
    """Why its requests go out unchanged, ready to show."""


class Task(Model):
    task_id: str
    thread_id: str
    """The root thread."""
    kind: Open[Literal["managed", "observed"]]
    workspace: str
    title: str | None = None
    parent_task_id: str | None = None
    closed: bool = False
    created_at: float
    updated_at: float
    route: RouteInfo | None = None
    actions: list[Open[Action]]
    snapshot: SnapshotInfo
    frozen: FrozenInfo | None = None
    freshness: Freshness
    health: Health
    problems: list[Problem] = []
    cost: Cost
    keep_warm: KeepWarm | None = None
    view: TaskView


class Tasks(Model):
    tasks: list[Task]
    """Most recently used first."""


class PromptTool(Tool):
    server: str | None = None
    """The MCP server that offers it."""
    server_name: str | None = None
    """Its name on that server, or the host's for it. `name` differs where this one is taken or illegal."""


class Amendment(Model):
    id: str
    text: str


class ScopedRule(Model):
    id: str
    """It changes with the rule's text."""
    text: str


class NativePrompt(Model):
    """The start of a request in one API's own shape, with the cache fields that the route takes."""

    fields: JsonObject
    """For the body, beside your messages: the model, tools and frozen params, and Anthropic's `system`."""
    messages: list[JsonObject]
    """What goes before your history. On OpenAI's APIs, that is the system prompt."""
    headers: dict[str, str]
    """To add to those of your SDK."""


class Prompt(Model):
    system: str
    tools: list[PromptTool]
    runtime: Runtime
    hash: str
    reason: Open[BuildReason]
    cache_key: str | None = None
    amendments: list[Amendment] = []
    """From `append` refreshes. A host that builds its own requests appends each to its history once."""
    rules: list[ScopedRule] = []
    """Those that apply to `touchedPaths`. Append each that your history does not hold yet."""
    native: NativePrompt | None = None
    """Present if `api` was given."""


class PromptEntry(Model):
    kind: str
    name: str
    uri: str | None = None
    listed: bool = False
    """Only its name and description are in the prompt."""
    estimated_tokens: int


class PromptContents(Model):
    document: str
    """The frozen system prompt, tools, amendments and settings, as one text to read."""
    entries: list[PromptEntry]
    estimated_tokens: int


class StrategyPreview(Model):
    strategy: Open[Strategy]
    label: str
    detail: str
    """Its estimated price and its consequence, ready to show."""
    available: bool = True
    estimated_tokens: int | None = None
    """Tokens that would be written to the cache, over all warm threads."""
    estimated_cost: float | None = None
    stays_stale: list[str] = []
    """The kinds of change that it cannot carry."""


class RefreshPreview(Model):
    preview_id: str = ""
    """Give it to `refreshPrompt`, to apply exactly what is shown here."""
    summaries: list[str] = []
    """A line for each kind of change, with the names of its first files."""
    diff: str
    """Unified, from `frozen` to `current`. Empty when the task is fresh."""
    frozen: str
    current: str
    changes: list[Change]
    strategies: list[StrategyPreview]
    cache_expired: bool
    """No thread is known to be warm, so that a rebuild probably adds no cache cost."""


class ToolVerdict(Model):
    verdict: Open[Literal["allowed", "revoked", "unknown"]]


class Attempts(Model):
    attempts: list[Attempt]
    """Oldest first."""


class Purged(Model):
    task_ids: list[str]


class Routes(Model):
    routes: list[RouteInfo]
    default: str | None = None


class OpenTaskParams(Command):
    workspace: str
    """A `file:` URI."""
    task_id: str | None = None
    """Creates or resumes. Up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit."""
    title: Title | None = None
    parent_task_id: Id | None = None
    inputs: Inputs | None = None


class TaskParams(Params):
    task_id: Id


class TaskCommand(Command):
    task_id: Id


class GetPromptParams(TaskCommand):
    api: ApiFormat | None = None
    """Also give the prompt in this API's own shape."""
    touched_paths: list[str] = Field(default=[], max_length=10_000)
    """Relative to the workspace, absolute, or `file:` URIs."""


class UpdateTaskParams(TaskCommand):
    inputs: Inputs = Field(default_factory=Inputs)
    """Each given field replaces the old one whole, and `null` clears it."""
    title: Title | None = None


class ListTasksParams(Params):
    workspace: str | None = None
    include_closed: bool = True
    limit: PositiveInt | None = None
    """Only the most recently used this many."""
    follow: bool = False
    """From now on, also send `taskUpdated` for the tasks of this client's folders."""
    subfolders: bool = False
    """Also the tasks of folders inside `workspace`, and with `follow`, inside this client's folders."""


class RefreshParams(TaskCommand):
    strategy: Strategy = "rebuild"
    preview_id: Id | None = None
    """Refuses with `preview_outdated` if a refresh would no longer do what that preview showed."""


class PreviewRefreshParams(TaskParams):
    strategy: Strategy | None = None
    """Price this strategy only."""


class CheckToolCallParams(TaskParams):
    name: str


class ReportUsageParams(TaskCommand):
    usage: JsonObject | None
    """The provider's usage object, raw. `null` for a stream that broke before it."""
    thread_id: Id | None = None
    route: str | RouteSpec | None = None
    purpose: Purpose = "turn"
    started_at: float | None = Field(default=None, gt=0, lt=1e11)
    """When it was sent, in Unix seconds. A cache's lifetime counts from then. Default: now."""
    response_id: Id | None = None
    """The provider's id for the response, so that it counts once if a gateway saw it too."""


class ListAttemptsParams(TaskParams):
    thread_id: Id | None = None
    limit: int = Field(default=1000, ge=1, le=10_000)
    """The latest this many."""
    misses_only: bool = False
    """Only those that lost tokens."""


class PauseKeepWarmParams(TaskCommand):
    paused: bool = True


class PurgeParams(Command):
    older_than_days: NonNegativeFloat
    workspace: str | None = None
    include_open: bool = False
    """Also tasks that were never closed, unless a connected client opened them."""
    dry_run: bool = False
    task_ids: list[Id] | None = None
    """Only these: what a dry run listed, and the user confirmed."""


class FreshnessChanged(Model):
    task_id: str
    freshness: Freshness


class CacheHealthChanged(Model):
    task_id: str
    health: Health


class TaskUpdated(Model):
    task_id: str
    task: Task | None = None
    """Absent if it was deleted."""


class TasksChanged(Model):
    workspace: str
