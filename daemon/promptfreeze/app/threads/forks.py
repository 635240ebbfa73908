"""Forks, artifacts and drafts."""

from collections.abc import Sequence

from promptfreeze.app.sessions import Call
from promptfreeze.app.state import State, new_id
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
from .writer import ThreadWriter, change_thread


class BranchCases:
    def __init__(self, state: State, turns: Turns) -> None:
        self._state = state
        self._turns = turns

    async def fork(self, call: Call, params: ForkThreadParams) -> Fork:
        state, first_turn = self._state, params.first_turn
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
                created_at=state.clock(),
                title=params.title,
                parent_thread_id=source.thread_id,
                fork_message_id=source.id,
                fork_anchor=params.anchor,
                head_id=source.id,
                last_sent=source.sent,
            )
            log, origin = ThreadWriter(state, thread), drafts.origin_quote(thread, ())
            quotes.admit(origin, log.facts)
            log.save()
            if first_turn:
                self._turns.speak(log, first_turn.content, origin, context)
                log.save()
            return Fork(thread_id=thread.id)

        return call.commit(named.task_id, change)

    async def add_artifact(self, call: Call, params: AddArtifactParams) -> Artifact:
        source = self._source(params.message_id)
        artifact = Artifact(
            id=new_id("art"), message_id=source.id, title=params.title, markdown=params.markdown
        )

        def change() -> Artifact:
            self._state.threads.add_artifact(source.thread_id, artifact)
            return artifact

        return call.commit(source.task_id, change)

    async def get_draft(self, call: Call, params: ThreadParams) -> Draft:
        return self._draft(self._state.threads.get(params.thread_id))

    async def update_draft(self, call: Call, params: UpdateDraftParams) -> Draft:
        return await self._edit_draft(call, params.thread_id, params.edits)

    async def comment_on_artifact(self, call: Call, params: CommentOnArtifactParams) -> Draft:
        threads = self._state.threads
        thread_id = threads.entry(threads.artifact(params.artifact_id).message_id).thread_id
        edits = [
            AddQuote(quote=Quote(artifact_id=params.artifact_id, anchor=each.anchor, comment=each.comment))
            for each in params.comments
        ]
        return await self._edit_draft(call, thread_id, edits)

    async def submit_draft(self, call: Call, params: SubmitDraftParams) -> Message:
        state = self._state
        context = await self._turns.context(call, params.thread_id, params)

        def change(log: ThreadWriter) -> Message:
            draft = self._draft(log.thread)
            if not draft.text.strip() and not any(quote.comment for quote in draft.quotes):
                raise Refusal(Reason.EMPTY_DRAFT, "The draft needs text, or a comment on at least one quote.")
            message = self._turns.speak(log, draft.text, draft.quotes, context)
            state.threads.put_draft(params.thread_id, DraftRecord())
            return message

        return change_thread(state, call, params.thread_id, change)

    def _source(self, message_id: str) -> Entry:
        entry = self._state.threads.entry(message_id)
        self._state.open_task(entry.task_id)
        require_source(self._state, entry)
        return entry

    def _draft(self, thread: ThreadRecord) -> Draft:
        origin, record = ThreadWriter(self._state, thread).origin(), self._state.threads.draft(thread.id)
        return Draft(thread_id=thread.id, text=record.text, quotes=[*origin, *record.quotes])

    async def _edit_draft(self, call: Call, thread_id: str, edits: Sequence[DraftEdit]) -> Draft:
        """A draft is no part of the history, so it can be edited while an answer is being written."""
        state = self._state
        quoter = Quoter(state, state.threads.get(thread_id))
        await quoter.read_ahead([edit.quote for edit in edits if edit.op == "addQuote"])
        thread = state.threads.get(thread_id)
        task, before = state.open_task(thread.task_id), self._draft(thread)
        text, quoted = drafts.edited(before, edits, quoter.freeze)
        # A draft that a change of route has put over budget can still be cut down.
        if drafts.size(text, quoted) > drafts.size(before.text, before.quotes) or _adds(edits):
            log = ThreadWriter(state, thread)
            quoted = quotes.admit(quoted, log.facts)
            self._turns.check_budget(log, [*quoted, *parts_of(text)])

        def change() -> Draft:
            state.threads.put_draft(thread_id, drafts.stored_draft(text, quoted))
            state.tasks.touch(task.id, state.clock())
            return self._draft(thread)

        return call.commit(task.id, change)


def _adds(edits: Sequence[DraftEdit]) -> bool:
    return any(edit.op == "addQuote" for edit in edits)
