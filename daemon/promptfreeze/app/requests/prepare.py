"""Freezing a thread's next request, and making its bytes again."""

from collections.abc import Callable
from secrets import token_hex

from attrs import define, evolve, frozen

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.background import Pacer
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.clients import ConnectedClient
from promptfreeze.app.config import UserConfig
from promptfreeze.app.history_cache import HistoryCache, LoadedThread
from promptfreeze.app.ids import new_id
from promptfreeze.app.tasks.access import open_task
from promptfreeze.app.tasks.freshness import FreshnessChecker
from promptfreeze.app.tasks.snapshots import Snapshots
from promptfreeze.app.threads.writer import ThreadWriter, Writers
from promptfreeze.core.prompt.effective_inputs import merged_params
from promptfreeze.core.prompt.late_updates import tools_update
from promptfreeze.core.prompt.snapshot import Snapshot, TaskRecord
from promptfreeze.core.redaction import is_redacted
from promptfreeze.core.request import CONTRACT_VERSION, ModelMessage, RequestSpec
from promptfreeze.core.routes import Route
from promptfreeze.core.threads import prefix_check
from promptfreeze.core.threads.records import Note, OpenRequest, SentPrefix, ThreadRecord, is_seen
from promptfreeze.core.threads.request_state import busy
from promptfreeze.providers.compile.compiler import Compiled
from promptfreeze.providers.compile.late import late_betas
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import TextPart
from promptfreeze_protocol.models.requests import PrepareRequestParams
from promptfreeze_protocol.models.usage import Purpose

_COMPACTION_PROMPT = (
    "Summarise this conversation so that it can go on from your summary alone. Keep the user's "
    "goals and constraints, the decisions made, the files involved, what is done and what remains. "
    "Reply with the summary only, and call no tools."
)

CompiledRequest = tuple[OpenRequest, Compiled]


@frozen
class _Basis:
    """What a new request is made from, once nothing stands in its way."""

    thread: ThreadRecord
    task: TaskRecord
    route: Route
    continues_answer: bool


@define
class Requests:
    _clock: Callable[[], float]
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _config: UserConfig
    _keep_warm: CacheWarmer
    _histories: HistoryCache
    _freshness: FreshnessChecker
    _snapshots: Snapshots
    _writers: Writers

    async def open(
        self, client: ConnectedClient, params: PrepareRequestParams, admit: Callable[[], ThreadRecord]
    ) -> CompiledRequest:
        """The thread's open request if it has one, whatever has changed since; otherwise a new one.

        `admit` gives the thread, or refuses. It is asked after each wait, in which others may have used it.
        """
        await self._load(client, admit())
        if isinstance(basis := self._basis(admit(), params.purpose), _Basis):
            await self._encode_ahead(basis)
            basis = self._basis(admit(), params.purpose)
        return self._freeze(basis, params)

    def open_again(self, params: PrepareRequestParams) -> CompiledRequest:
        """After a recovery has dropped the request that the provider refused."""
        return self._freeze(self._basis(self.thread(params.thread_id), params.purpose), params)

    def thread(self, thread_id: str) -> ThreadRecord:
        thread = self._threads.get(thread_id)
        open_task(self._tasks, thread.task_id)
        return thread

    def route(self, task: TaskRecord) -> Route:
        route = self._freshness.route(task)
        if route is None:
            raise Refusal(
                Reason.NO_ROUTE,
                f"Task {task.id} has no route. Give it inputs.route, or set route under [defaults] in "
                f"{self._config.path}.",
            )
        return route

    async def _load(self, client: ConnectedClient, thread: ThreadRecord) -> None:
        task = self._tasks.get(thread.task_id)
        client.use(task)
        await self._histories.load(thread.id, thread.head_id, task.snapshot)
        if not _is_replayable(thread.request):
            await self._freshness.load(task)
            # The files are checked again only for a rebuild.
            if self._freshness.assess(self._tasks.get(task.id)).due is not None:
                await self._freshness.check_task(task)

    def _basis(self, thread: ThreadRecord, purpose: Purpose) -> _Basis | ThreadRecord:
        """Carries out a rebuild that is due. A thread whose open request will do is its own basis."""
        if thread.request and thread.request.purpose != purpose:
            raise busy(thread)
        thread = self._with_whole_url(thread)
        if _is_replayable(thread.request):
            return thread
        thread, task = evolve(thread, request=None), self._tasks.get(thread.task_id)
        route = self.route(task)
        continues_answer = _check_sendable(self._writers.of(thread), purpose)
        # A compaction is there to read the cache, so any rebuild that can wait for the next turn does.
        if purpose != "compaction" or self._freshness.assess(task).due == "capability_change":
            task = self._snapshots.rebuild_if_due(task)
        return _Basis(thread, task, route, continues_answer)

    def _with_whole_url(self, thread: ThreadRecord) -> ThreadRecord:
        """A stored request has only a redacted base URL. It goes on if its task still has that endpoint."""
        request = thread.request
        if request is None or not is_redacted(request.spec.route.base_url):
            return thread
        stored, now = request.spec.route, self.route(self._tasks.get(thread.task_id))
        spec = evolve(request.spec, route=evolve(stored, base_url=now.base_url))
        return evolve(thread, request=evolve(request, spec=spec) if now.endpoint == stored.endpoint else None)

    async def _encode_ahead(self, basis: _Basis) -> None:
        """The slow part of compiling, in slices, so that other clients are not held up."""
        thread, snapshot, pacer = basis.thread, basis.task.snapshot, Pacer()
        # It is held here, since other long threads may push it out of the cache.
        loaded = self._histories.at(thread.id, thread.head_id, snapshot)
        kernel = self._snapshots.rendered(snapshot).kernel
        async with loaded.encoding:
            while not loaded.compiler.encode_ahead(
                kernel, loaded.history.shown, basis.route, snapshot.epoch, pacer.is_due
            ):
                await pacer.let_others_run()
        self._histories.keep(thread.id, loaded)

    def _freeze(self, basis: _Basis | ThreadRecord, params: PrepareRequestParams) -> CompiledRequest:
        if isinstance(basis, ThreadRecord):
            return self._replay(basis)
        writer = self._writers.of(basis.thread)
        self._keep_warm.disarm(basis.thread.id)
        with self._db.transaction():
            if params.purpose == "turn" and not basis.continues_answer:
                _add_amendments(writer, basis.task.snapshot)
                params = self._add_late_update(writer, basis.task.snapshot, params)
            request, compiled = self._new_request(writer.thread, basis.task, basis.route, params)
            self._threads.put(evolve(writer.thread, request=request))
        return request, compiled

    def _add_late_update(
        self, writer: ThreadWriter, snapshot: Snapshot, params: PrepareRequestParams
    ) -> PrepareRequestParams:
        """Returns the params that are left: once one effort is appended, an override must be too."""
        if not (snapshot.has_late_tools or snapshot.late_effort):
            return params
        earlier, given = writer.history().late, params.params or RequestParams()
        seen = [
            *self._snapshots.rendered(snapshot).tool_profile,
            *(t for each in earlier for t in each.tools),
        ]
        update = tools_update(seen, self._snapshots.told_tools(snapshot))
        if snapshot.late_effort:
            efforts = [snapshot.params.effort, *(each.effort for each in earlier if each.effort)]
            wanted = given.effort or snapshot.late_effort
            update = evolve(update, effort=None if wanted == efforts[-1] else wanted)
            params = params.model_copy(update={"params": given.model_copy(update={"effort": None})})
        if update.tools or update.effort:
            writer.append_late(update, snapshot.epoch)
        return params

    def _replay(self, thread: ThreadRecord) -> CompiledRequest:
        assert thread.request is not None
        request = evolve(thread.request, started_at=self._clock())
        loaded = self._histories.at(thread.id, request.head_id, request.snapshot)
        compiled = self._compile(loaded, request.snapshot, request.spec, request.compaction_prompt)
        with self._db.transaction():
            self._threads.put(evolve(thread, request=request))
        return request, compiled

    def _new_request(
        self, thread: ThreadRecord, task: TaskRecord, route: Route, params: PrepareRequestParams
    ) -> CompiledRequest:
        snapshot, last = task.snapshot, thread.last_sent
        assert thread.head_id is not None
        inputs, loaded = self._freshness.inputs(task), self._histories.at(thread.id, thread.head_id, snapshot)
        own, kernel = self._snapshots.params(task), self._snapshots.rendered(snapshot).kernel
        spec = RequestSpec(
            route=route,
            params=merged_params(own, params.params),
            epoch=snapshot.epoch,
            cache_key=self._snapshots.cache_key(task, route),
            inherited=loaded.history.inherited,
            turn_start=loaded.history.turn_start,
            throwaway=int(params.purpose == "compaction"),
            long_ttl=self._keep_warm.long_ttl(task.id, route),
            previous_response_id=last.response_id if last and last.endpoint == route.endpoint else None,
            previous_params_hash=last.params_hash if last else None,
            late_betas=late_betas(route, kernel, snapshot.params) if snapshot.sends_late_betas else (),
        )
        compiled = self._compile(loaded, snapshot, spec, params.compaction_prompt)
        length = len(loaded.history.shown)
        sent = SentPrefix(
            attempt_id="",
            thread_id=thread.id,
            head_id=thread.head_id,
            length=length,
            prefix_hash=compiled.prefix_hashes[length],
            kernel_hash=compiled.prefix_hashes[0],
            params_hash=compiled.manifest.params_hash,
            endpoint=route.endpoint,
            epoch=snapshot.epoch,
            native_tools=snapshot.runtime.native_tools,
            overridden=dict(spec.params) | {"max_output_tokens": own.max_output_tokens} != dict(own),
        )
        shape = prefix_check.trace(
            thread,
            sent,
            snapshot,
            loaded.history,
            lambda head_id: self._histories.build(thread.id, head_id, snapshot),
            compiled.manifest,
            compiled.prefix_hashes,
            spec.long_ttl,
        )
        request = OpenRequest(
            id=f"{thread.id}.{token_hex(6)}",
            message_id=new_id("msg"),
            head_id=thread.head_id,
            purpose=params.purpose,
            snapshot=snapshot,
            spec=spec,
            shape=shape,
            sent=sent,
            started_at=self._clock(),
            compact_at_tokens=inputs.compact_at_tokens,
            compaction_prompt=params.compaction_prompt,
        )
        return request, compiled

    def _compile(
        self, loaded: LoadedThread, snapshot: Snapshot, spec: RequestSpec, compaction_prompt: str | None
    ) -> Compiled:
        shown = loaded.history.shown
        if spec.throwaway:
            shown = [*shown, ModelMessage("user", (TextPart(text=compaction_prompt or _COMPACTION_PROMPT),))]
        return loaded.compiler.compile(self._snapshots.rendered(snapshot).kernel, shown, spec)


def _is_replayable(request: OpenRequest | None) -> bool:
    """After an upgrade that changed the encoding, the same bytes cannot be made again."""
    return request is not None and request.snapshot.contract_version == CONTRACT_VERSION


def _check_sendable(writer: ThreadWriter, purpose: Purpose) -> bool:
    """True if the request resumes an answer that the provider paused."""
    writer.require_results()
    for entry in reversed(writer.history().entries):
        message = entry.message
        if message.role == "context" or not is_seen(message):
            continue
        if message.role != "assistant" or purpose == "compaction":
            return False
        if message.stop_reason == "pause_turn":
            return True
        break
    raise Refusal(
        Reason.NOTHING_TO_SEND, "The thread has nothing to answer. Add a message, or retry the turn."
    )


def _add_amendments(writer: ThreadWriter, snapshot: Snapshot) -> None:
    """Each builds on the one before. So where a compaction dropped one, all that follow it come again."""
    notes = [(Note("amendment", each.id, str(snapshot.epoch)), each.text) for each in snapshot.amendments]
    for note, text in notes[writer.history().seen_in_order([note for note, _ in notes]) :]:
        writer.note(note, text)
