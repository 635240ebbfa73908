"""The one method table. Dispatch, the Python client and all generated files come from it."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast, overload

from . import PREFIX as PREFIX
from .models import daemon, history, observed, pages, probes, reports, requests, tasks, threads
from .models.base import Empty, Model, Params
from .models.usage import Health
from .network import USE_NETWORK

if TYPE_CHECKING:
    from .blocking import BlockingClient

P = ParamSpec("P")
R = TypeVar("R", bound=Model)


class Method(Generic[P, R]):
    """A row of the table. Read through a client, it is a function that takes the parameters' fields."""

    def __init__(self, name: str, params: Callable[P, Params], result: type[R], summary: str) -> None:
        self.name = PREFIX + name
        self.params = cast(type[Params], params)
        self.result = result
        self.summary = summary

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: "BlockingClient", owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: "Methods", owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, client: "Methods | None", owner: type) -> Any:
        if client is None:
            return self
        return lambda **fields: client.call(self, self.params(**fields))


class Methods:
    async def call(self, method: Method[..., R], params: Params) -> R:
        """Carry out one call. A client sends it; the daemon runs it."""
        raise TypeError(f"{type(self).__name__} cannot make calls")

    # fmt: off
    open_task = Method("openTask", tasks.OpenTaskParams, tasks.Task,
        "Create a task and freeze its prompt, or resume one.")
    update_task = Method("updateTask", tasks.UpdateTaskParams, tasks.Task,
        "Change a task's inputs. The result is already re-evaluated.")
    get_task = Method("getTask", tasks.TaskParams, tasks.Task,
        "Check a task against its current inputs. Never rebuilds.")
    close_task = Method("closeTask", tasks.TaskCommand, tasks.Task,
        "Stop watching a task, and keep its data.")
    reopen_task = Method("reopenTask", tasks.TaskCommand, tasks.Task,
        "Undo `closeTask`, for a task of any kind.")
    delete_task = Method("deleteTask", tasks.TaskCommand, tasks.Task,
        "Delete a task with its threads and attempts. The result is its last state.")
    list_tasks = Method("listTasks", tasks.ListTasksParams, tasks.Tasks,
        "List the tasks of one workspace, or of all.")
    purge_tasks = Method("purgeTasks", tasks.PurgeParams, tasks.Purged,
        "Delete tasks that have not been used for some days.")

    get_prompt = Method("getPrompt", tasks.GetPromptParams, tasks.Prompt,
        "Get the frozen prompt, after carrying out a rebuild that is due.")
    inspect_prompt = Method("inspectPrompt", tasks.TaskParams, tasks.PromptContents,
        "Get the frozen prompt for reading, with each input's size. Never rebuilds.")
    preview_refresh = Method("previewRefresh", tasks.PreviewRefreshParams, tasks.RefreshPreview,
        "Get the diff from the frozen prompt to the current one, and each strategy's price.")
    refresh_prompt = Method("refreshPrompt", tasks.RefreshParams, tasks.Task,
        "Bring the prompt up to date, by a rebuild or an appended amendment.")
    check_tool_call = Method("checkToolCall", tasks.CheckToolCallParams, tasks.ToolVerdict,
        "Ask whether a call of the model's may run.")
    report_usage = Method("reportUsage", tasks.ReportUsageParams, Health,
        "Record the usage of a request that the host built and sent itself.")

    add_message = Method("addMessage", threads.AddMessageParams, threads.Message,
        "Add a user's turn. Tool calls that are still open are closed as interrupted.")
    add_tool_results = Method("addToolResults", threads.AddToolResultsParams, Empty,
        "Answer open tool calls.")
    import_messages = Method("importMessages", threads.ImportMessagesParams, threads.ThreadInfo,
        "Append an existing conversation.")
    rewind_thread = Method("rewindThread", threads.RewindThreadParams, threads.ThreadInfo,
        "Drop everything after a message. Forks keep what they inherited.")
    edit_latest_turn = Method("editLatestTurn", threads.EditLatestTurnParams, threads.Message,
        "Replace the latest user message, keeping its quotes, and drop what followed it.")
    retry_turn = Method("retryTurn", threads.ThreadCommand, threads.Message,
        "Drop what followed the latest user message, so that it can be sent again.")
    commit_compaction = Method("commitCompaction", threads.CommitCompactionParams, tasks.Task,
        "Replace the history that the model sees with a summary.")
    get_thread = Method("getThread", threads.GetThreadParams, threads.Thread,
        "Get a thread's messages and open tool calls.")
    list_threads = Method("listThreads", tasks.TaskParams, threads.Threads,
        "List a task's threads, oldest first.")
    delete_thread = Method("deleteThread", threads.DeleteThreadParams, threads.DeletedThreads,
        "Delete a fork with its messages, artifacts and draft. Its requests still count in the task's cost.")

    prepare_request = Method("prepareRequest", requests.PrepareRequestParams, requests.PreparedRequest,
        "Freeze the thread's next request. Until content arrives, a repeat gives the same id and bytes.")
    acknowledge_request = Method("acknowledgeRequest", requests.RequestCommand, Empty,
        "Say that the first content has arrived. The request is never replayed after this.")
    abandon_request = Method("abandonRequest", requests.RequestCommand, Empty,
        "Give up an open request, and free its thread.")
    settle_request = Method("settleRequest", requests.SettleRequestParams, requests.Settlement,
        "Hand over what the provider answered, and learn what to do next.")
    generate = Method("generate", requests.GenerateParams, threads.Message,
        "Prepare, send and settle, with retries. Events arrive by `$/progress`.")
    stop = Method("stop", threads.ThreadCommand, Empty,
        "End the thread's open request. A running `generate` resolves as `stopped`.")

    fork_thread = Method("forkThread", threads.ForkThreadParams, threads.Fork,
        "Branch from a completed assistant message, or from a selection in it.")
    add_artifact = Method("addArtifact", threads.AddArtifactParams, threads.Artifact,
        "Attach an immutable Markdown document to a completed assistant message.")
    get_draft = Method("getDraft", threads.ThreadParams, threads.Draft,
        "Get a thread's unsent text and quotes.")
    update_draft = Method("updateDraft", threads.UpdateDraftParams, threads.Draft,
        "Edit a draft's text, and add, comment on, move or remove its quotes.")
    comment_on_artifact = Method("commentOnArtifact", threads.CommentOnArtifactParams, threads.Draft,
        "Add a batch of comments to the draft of the thread that made the artifact.")
    submit_draft = Method("submitDraft", threads.SubmitDraftParams, threads.Message,
        "Turn the draft into one user message.")

    list_attempts = Method("listAttempts", tasks.ListAttemptsParams, tasks.Attempts,
        "List a task's requests, each with its usage, cost and explanation.")
    get_timeline = Method("getTimeline", pages.TimelineParams, pages.Page,
        "For an editor: a task's requests as a page, each miss with its cause, price, remedy and files.")
    get_report = Method("getReport", reports.ReportParams, reports.Report,
        "Sum up cost and avoidable cost, and say what would remove most of it.")
    get_report_page = Method("getReportPage", reports.ReportParams, pages.Page,
        "For an editor: the report as a page, which names tasks by their titles.")
    pause_keep_warm = Method("pauseKeepWarm", tasks.PauseKeepWarmParams, tasks.Task,
        "Pause or resume a task's keep-warm pings.")
    list_routes = Method("listRoutes", Params, tasks.Routes,
        "List the configured routes.")
    plan_probe = Method("planProbe", probes.PlanProbeParams, probes.ProbePlan,
        "Say what a probe would send, and what it may cost.")
    probe_route = Method("probeRoute", probes.ProbeRouteParams, probes.ProbeResult,
        "Send paid requests to learn whether a route caches, and set its rollout.")
    observe_request = Method("observeRequest", observed.ObserveRequestParams, observed.Observed,
        "Record a request that a gateway saw.")
    end_sessions = Method("endSessions", observed.EndSessionsParams, observed.EndedSessions,
        "For a gateway: say that the agent of these tasks has left. A later request undoes it.")
    settle_ping = Method("settlePing", observed.SettlePingParams, Empty,
        "For a gateway: say what came of a `pingRequested`.")
    import_history = Method("importHistory", history.ImportHistoryParams, history.History,
        "Read the agents' transcripts, and follow them from now on. The call is the user's consent.")
    stop_import = Method("stopImport", Params, history.History,
        "Withdraw that consent. What was imported stays.")
    get_history = Method("getHistory", Params, history.History,
        "Say whether transcripts are followed, and what has been read of them.")
    get_session_cache = Method("getSessionCache", history.SessionCacheParams, history.SessionCache,
        "For a status line: where one agent session's cache stands.")

    daemon_status = Method("daemonStatus", daemon.DaemonStatusParams, daemon.DaemonStatus,
        "Describe the daemon.")
    stop_daemon = Method("stopDaemon", Params, Empty,
        "End the daemon, for all of its clients.")
    # fmt: on


METHODS: dict[str, Method[..., Any]] = {
    row.name: row for row in vars(Methods).values() if isinstance(row, Method)
}

FRESHNESS_CHANGED = PREFIX + "freshnessChanged"
CACHE_HEALTH_CHANGED = PREFIX + "cacheHealthChanged"
TASKS_CHANGED = PREFIX + "tasksChanged"
TASK_UPDATED = PREFIX + "taskUpdated"
PING_REQUESTED = PREFIX + "pingRequested"
PROGRESS = "$/progress"

NOTIFICATIONS: dict[str, tuple[type[Model], str]] = {
    FRESHNESS_CHANGED: (tasks.FreshnessChanged, "A task's freshness changed."),
    CACHE_HEALTH_CHANGED: (tasks.CacheHealthChanged, "A task's health changed."),
    TASKS_CHANGED: (tasks.TasksChanged, "A task came or went, or another of its fields changed."),
    TASK_UPDATED: (tasks.TaskUpdated, "After `listTasks` with `follow`: a task as it is now."),
    PING_REQUESTED: (observed.PingRequested, "To the gateway that reported a request: repeat it as a ping."),
}
CLIENT_NOTIFICATIONS: dict[str, tuple[type[Model], str]] = {
    USE_NETWORK: (
        daemon.UseNetworkParams,
        "Set the proxy and certificates of this connection's requests. It may come before `initialize`.",
    ),
}
