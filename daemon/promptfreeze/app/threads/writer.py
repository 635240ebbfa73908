"""Changing one thread's messages, inside the caller's transaction."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from attrs import define, evolve

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.calls import Call, R
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.app.ids import new_id
from promptfreeze.app.request_states import RequestStates
from promptfreeze.app.tasks.access import open_task
from promptfreeze.app.tasks.freshness import FreshnessChecker
from promptfreeze.core.cache.cache_entry import facts_of
from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.prompt import late_updates
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.prompt.tool_profile import tools_json
from promptfreeze.core.request import LateUpdate
from promptfreeze.core.routes import Facts, Route
from promptfreeze.core.threads.drafts import origin_quote
from promptfreeze.core.threads.history import ThreadHistory, is_recovery
from promptfreeze.core.threads.records import Entry, Note, SentPrefix, ThreadRecord, pending_calls
from promptfreeze.core.threads.request_state import Action
from promptfreeze.providers.compile.attachments import cleaned, require_carried
from promptfreeze.providers.compile.content import estimated_tokens, user_parts
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Part, QuotePart, TextPart, ToolCallPart, ToolResultPart
from promptfreeze_protocol.models.requests import PrefixBreak
from promptfreeze_protocol.models.threads import Message, Origin, Role, ThreadInfo

_INTERRUPTED = "Interrupted: the user spoke before this call had a result."


@define
class ThreadWriter:
    """Changes reach the thread's record at `save`."""

    thread: ThreadRecord
    _clock: Callable[[], float]
    _tasks: TaskStore
    _threads: ThreadStore
    _histories: HistoryCache
    _freshness: FreshnessChecker

    @property
    def task(self) -> TaskRecord:
        return self._tasks.get(self.thread.task_id)

    @property
    def facts(self) -> Facts:
        return facts_of(self.route())

    def route(self) -> Route | None:
        return self._freshness.route(self.task)

    @property
    def total_tokens(self) -> int:
        head_id = self.thread.head_id
        return self._threads.entry(head_id).total_tokens if head_id else 0

    def history(self) -> ThreadHistory:
        return self._histories.at(self.thread.id, self.thread.head_id, self.task.snapshot).history

    def newest_first(self) -> Iterable[Entry]:
        return self._threads.newest_first(self.thread.head_id)

    def own_newest_first(self) -> Iterable[Entry]:
        return takewhile(lambda entry: entry.thread_id == self.thread.id, self.newest_first())

    def pending_calls(self) -> list[ToolCallPart]:
        return pending_calls(self.newest_first())

    def require_results(self) -> None:
        if calls := self.pending_calls():
            waiting = ", ".join(call.call_id for call in calls)
            raise Refusal(
                Reason.CALLS_PENDING, f"These tool calls have no result yet: {waiting}. Add them first."
            )

    def check_results(self, results: Sequence[ToolResultPart]) -> None:
        if not results:
            raise Refusal(Reason.EMPTY_MESSAGE, "results: give at least one.")
        waiting = dict.fromkeys(call.call_id for call in self.pending_calls())
        for result in results:
            if result.call_id in waiting:
                del waiting[result.call_id]
                continue
            answers = (entry.message for entry in self.newest_first() if entry.message.status == "completed")
            if any(call.call_id == result.call_id for answer in answers for call in answer.tool_calls):
                raise Refusal(
                    Reason.DUPLICATE_CALL, f"Call {result.call_id!r} already has a result. Send it once."
                )
            open_calls = f"The open calls are {', '.join(waiting)}." if waiting else "No other call is open."
            raise Refusal(Reason.UNKNOWN_CALL, f"There is no tool call {result.call_id!r}. {open_calls}")

    def say(
        self,
        role: Role,
        parts: Sequence[Part],
    ) -> Message:
        return self.recall(role, parts, None, self._clock())

    def recall(self, role: Role, parts: Sequence[Part], origin: Origin | None, at: float | None) -> Message:
        """Refuses a part that the route could not carry, before it is stored and blocks the thread."""
        parts = cleaned(parts)
        require_carried(parts, self.route)
        return self.append(Message(id=new_id("msg"), role=role, parts=parts, origin=origin, created_at=at))

    def note(self, note: Note, text: str = "") -> None:
        parts: list[Part] = [TextPart(text=text)] if text else []
        self.append(
            Message(id=new_id("msg"), role="context", parts=parts, created_at=self._clock()), note=note
        )

    def append_late(self, update: LateUpdate, epoch: int) -> None:
        parts: list[Part] = [TextPart(text=late_updates.summary(update))]
        message = Message(id=new_id("msg"), role="context", parts=parts, created_at=self._clock())
        tokens = self.total_tokens + estimate_tokens(tools_json(update.tools, ()))
        self._link(message, tokens, note=Note("amendment", "late", str(epoch)), late=update)

    def append(
        self, message: Message, *, note: Note | None = None, sent: SentPrefix | None = None
    ) -> Message:
        seen = 0 if message.status == "failed" else _stored_tokens(message.parts)
        return self._link(message, self.total_tokens + seen, note=note, sent=sent)

    def summarise(self, summary: str, kept: Sequence[Entry]) -> None:
        message = Message(
            id=new_id("msg"), role="summary", parts=[TextPart(text=summary)], created_at=self._clock()
        )
        tokens = sum(_stored_tokens(each.parts) for each in (message, *(entry.message for entry in kept)))
        self._link(message, tokens, keep_from_id=kept[0].id if kept else None)

    def interrupt_calls(self) -> None:
        if calls := self.pending_calls():
            self.say(
                "tool",
                [ToolResultPart(call_id=c.call_id, content=_INTERRUPTED, is_error=True) for c in calls],
            )

    def rewind(self, head_id: str | None, why: PrefixBreak) -> list[Entry]:
        """Returns what it dropped."""
        dropped = list(takewhile(lambda entry: entry.id != head_id, self.newest_first()))
        if not dropped:
            return []
        self._threads.discard(dropped)
        count = self.thread.message_count - sum(entry.message.role != "context" for entry in dropped)
        self.thread = evolve(self.thread, head_id=head_id, message_count=count)
        self.name_break(why)
        # What a provider rejected in the earlier messages stays out for good.
        for note in dict.fromkeys(entry.note for entry in dropped if entry.note and is_recovery(entry)):
            self.note(note)
        return dropped

    def origin(self) -> list[QuotePart]:
        """For a branch's first user message: its origin quote, with the comment that the draft gave it."""
        return [
            quote.model_copy(update={"comment": self._threads.draft(self.thread.id).origin_comment})
            for quote in origin_quote(self.thread, self.newest_first())
        ]

    def take_back_head(self) -> None:
        """Make way for the final form of a message that was being generated."""
        head = next(iter(self.newest_first()))
        self.thread = evolve(self.thread, head_id=head.parent_id, message_count=self.thread.message_count - 1)

    def name_break(self, why: PrefixBreak) -> None:
        if why not in self.thread.breaks:
            self.thread = evolve(self.thread, breaks=(*self.thread.breaks, why))

    def save(self) -> ThreadRecord:
        self._tasks.touch(self.thread.task_id, self._clock())
        return self._threads.put(self.thread)

    def _link(
        self,
        message: Message,
        total_tokens: int,
        note: Note | None = None,
        sent: SentPrefix | None = None,
        keep_from_id: str | None = None,
        late: LateUpdate | None = None,
    ) -> Message:
        thread = self.thread
        self._threads.put_entry(
            Entry(
                message,
                thread.task_id,
                thread.id,
                thread.head_id,
                total_tokens,
                note,
                keep_from_id,
                sent,
                late,
            )
        )
        count = thread.message_count + (message.role != "context")
        self.thread = evolve(thread, head_id=message.id, message_count=count)
        return message


@define
class Writers:
    _clock: Callable[[], float]
    _tasks: TaskStore
    _threads: ThreadStore
    _histories: HistoryCache
    _freshness: FreshnessChecker
    _states: RequestStates

    def of(self, thread: ThreadRecord) -> ThreadWriter:
        return ThreadWriter(thread, self._clock, self._tasks, self._threads, self._histories, self._freshness)

    def idle(self, thread_id: str, action: Action = "edit") -> ThreadWriter:
        """Refuses unless the thread has no open request, or one that the action may drop."""
        thread = self._threads.get(thread_id)
        open_task(self._tasks, thread.task_id)
        return self.of(evolve(self._states.require(thread, action), request=None, recoveries=()))

    def text_so_far(self, thread_id: str) -> str:
        return self._states.text_so_far(thread_id)

    def change(self, call: Call, thread_id: str, change: Callable[[ThreadWriter], R]) -> R:
        writer = self.idle(thread_id)

        def change_and_save() -> R:
            result = change(writer)
            writer.save()
            return result

        return call.commit(writer.thread.task_id, change_and_save)


def tokens_of(parts: Sequence[Part]) -> int:
    return _stored_tokens(cleaned(parts))


def _stored_tokens(parts: Sequence[Part]) -> int:
    attached = [part for part in parts if part.type in ("image", "file")]
    others = [part for part in parts if part.type not in ("image", "file")]
    return sum(map(estimated_tokens, [*user_parts(attached), *others]))


def thread_info(thread: ThreadRecord) -> ThreadInfo:
    return ThreadInfo(
        thread_id=thread.id,
        task_id=thread.task_id,
        title=thread.title,
        created_at=thread.created_at,
        parent_thread_id=thread.parent_thread_id,
        fork_message_id=thread.fork_message_id,
        fork_anchor=thread.fork_anchor,
        message_count=thread.message_count,
        open_request_id=thread.request.id if thread.request else None,
    )
