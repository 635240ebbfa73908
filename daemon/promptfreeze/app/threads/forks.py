"""Forks, artifacts and drafts."""

from collections.abc import Callable, Sequence

from attrs import define

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.calls import Call
from promptfreeze.app.ids import new_id
from promptfreeze.app.tasks.access import open_task
from promptfreeze.core.threads import drafts, quotes
from promptfreeze.core.threads.passages import Passages
from promptfreeze.core.threads.records import DraftRecord, Entry, ThreadRecord, parts_of
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Quote
from promptfreeze_protocol.models.threads import (
    AddArtifactParams,
    AddQuote,
    Artifact,
    CommentOnArtifactParams,
    Draft,
    DraftEdit,
    Fork,
    ForkThreadParams,
    Message,
    SubmitDraftParams,
    ThreadParams,
    TurnContext,
    UpdateDraftParams,
)

from .quoting import Quoter, require_passage, require_source, search
from .turns import Turns
from .writer import ThreadWriter, Writers


@define
class ForkHandlers:
    _clock: Callable[[], float]
    _tasks: TaskStore
    _threads: ThreadStore
    _writers: Writers
    _turns: Turns

    async def fork(self, call: Call, params: ForkThreadParams) -> Fork:
        first_turn = params.first_turn
        named = self._source(params.message_id)
        context = await self._turns.context(call, named.thread_id, first_turn or TurnContext())
        passages = Passages(named.message.text)
        if params.anchor:
            await search(passages, params.anchor)

        def change() -> Fork:
            source = self._source(params.message_id)
            if params.anchor:
                require_passage(passages, params.anchor)
            thread = ThreadRecord(
                id=new_id("thr"),
                task_id=source.task_id,
                created_at=self._clock(),
                title=params.title,
                parent_thread_id=source.thread_id,
                fork_message_id=source.id,
                fork_anchor=params.anchor,
                head_id=source.id,
                last_sent=source.sent,
            )
            writer, origin = self._writers.of(thread), drafts.origin_quote(thread, ())
            quotes.admit(origin, writer.facts)
            writer.save()
            if first_turn:
                self._turns.add_user_turn(writer, first_turn.content, origin, context)
                writer.save()
            return Fork(thread_id=thread.id)

        return call.commit(named.task_id, change)

    async def add_artifact(self, call: Call, params: AddArtifactParams) -> Artifact:
        source = self._source(params.message_id)
        artifact = Artifact(
            id=new_id("art"), message_id=source.id, title=params.title, markdown=params.markdown
        )

        def change() -> Artifact:
            self._threads.add_artifact(source.thread_id, artifact)
            return artifact

        return call.commit(source.task_id, change)

    async def get_draft(self, call: Call, params: ThreadParams) -> Draft:
        return self._draft(self._threads.get(params.thread_id))

    async def update_draft(self, call: Call, params: UpdateDraftParams) -> Draft:
        return await self._edit_draft(call, params.thread_id, params.edits)

    async def comment_on_artifact(self, call: Call, params: CommentOnArtifactParams) -> Draft:
        threads = self._threads
        thread_id = threads.entry(threads.artifact(params.artifact_id).message_id).thread_id
        edits = [
            AddQuote(quote=Quote(artifact_id=params.artifact_id, anchor=each.anchor, comment=each.comment))
            for each in params.comments
        ]
        return await self._edit_draft(call, thread_id, edits)

    async def submit_draft(self, call: Call, params: SubmitDraftParams) -> Message:
        context = await self._turns.context(call, params.thread_id, params)

        def change(writer: ThreadWriter) -> Message:
            draft = self._draft(writer.thread)
            if not draft.text.strip() and not any(quote.comment for quote in draft.quotes):
                raise Refusal(Reason.EMPTY_DRAFT, "The draft needs text, or a comment on at least one quote.")
            message = self._turns.add_user_turn(writer, draft.text, draft.quotes, context)
            self._threads.put_draft(params.thread_id, DraftRecord())
            return message

        return self._writers.change(call, params.thread_id, change)

    def _source(self, message_id: str) -> Entry:
        entry = self._threads.entry(message_id)
        open_task(self._tasks, entry.task_id)
        require_source(self._threads, entry)
        return entry

    def _draft(self, thread: ThreadRecord) -> Draft:
        origin, record = self._writers.of(thread).origin(), self._threads.draft(thread.id)
        return Draft(thread_id=thread.id, text=record.text, quotes=[*origin, *record.quotes])

    async def _edit_draft(self, call: Call, thread_id: str, edits: Sequence[DraftEdit]) -> Draft:
        """A draft is no part of the history, so it can be edited while an answer is being written."""
        quoter = Quoter(self._threads, self._threads.get(thread_id))
        await quoter.read_ahead([edit.quote for edit in edits if edit.op == "addQuote"])
        thread = self._threads.get(thread_id)
        task, before = open_task(self._tasks, thread.task_id), self._draft(thread)
        text, quoted = drafts.edited(before, edits, quoter.freeze)
        # A draft that a change of route has put over budget can still be cut down.
        if drafts.size(text, quoted) > drafts.size(before.text, before.quotes) or _adds(edits):
            writer = self._writers.of(thread)
            quoted = quotes.admit(quoted, writer.facts)
            self._turns.check_budget(writer, [*quoted, *parts_of(text)])

        def change() -> Draft:
            self._threads.put_draft(thread_id, drafts.stored_draft(text, quoted))
            self._tasks.touch(task.id, self._clock())
            return self._draft(thread)

        return call.commit(task.id, change)


def _adds(edits: Sequence[DraftEdit]) -> bool:
    return any(edit.op == "addQuote" for edit in edits)
