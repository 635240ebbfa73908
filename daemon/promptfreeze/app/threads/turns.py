"""A user's turn, and the context that goes before it."""

from collections.abc import Sequence

from attrs import define, frozen

from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.calls import Call
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.app.tasks.access import open_task
from promptfreeze.app.tasks.scoped_rules import ScopedRules
from promptfreeze.app.tasks.snapshots import Snapshots
from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.threads import quotes
from promptfreeze.core.threads.records import Note, parts_of
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.parts import Content, Part, QuotePart
from promptfreeze_protocol.models.threads import Message, TurnContext

from .writer import ThreadWriter, tokens_of


@frozen
class Context:
    """A turn's runtime control, and the rules for the paths that it touched."""

    notes: tuple[tuple[Note, str], ...] = ()


@define
class Turns:
    _tasks: TaskStore
    _threads: ThreadStore
    _rules: ScopedRules
    _histories: HistoryCache
    _snapshots: Snapshots

    async def context(self, call: Call, thread_id: str, given: TurnContext) -> Context:
        thread = self._threads.get(thread_id)
        task = open_task(self._tasks, thread.task_id)
        call.client.use(task)
        notes = await self._rules.touched_by(task, given.touched_paths)
        if notes:
            await self._histories.load(thread.id, thread.head_id, task.snapshot)
        if control := (given.runtime_control or "").strip():
            notes.append((Note("runtime"), f"<runtime-context>\n{control}\n</runtime-context>"))
        return Context(tuple(notes))

    def add_user_turn(
        self, writer: ThreadWriter, content: Content, quoted: Sequence[QuotePart], context: Context
    ) -> Message:
        parts: list[Part] = [*quotes.admit(quoted, writer.facts), *parts_of(content)]
        if not any(part.type != "quote" or part.comment for part in parts):
            raise Refusal(
                Reason.EMPTY_MESSAGE, "A message needs text, an attachment or a comment on a quote."
            )
        notes = self.missing_notes(writer, context)
        self.check_budget(writer, parts, notes)
        writer.interrupt_calls()
        for note, text in notes:
            writer.note(note, text)
        return writer.say("user", parts)

    def missing_notes(self, writer: ThreadWriter, context: Context) -> list[tuple[Note, str]]:
        return [
            (note, text)
            for note, text in context.notes
            if note.kind != "rule" or not writer.history().has(note)
        ]

    def check_budget(
        self,
        writer: ThreadWriter,
        parts: Sequence[Part],
        notes: Sequence[tuple[Note, str]] = (),
        always_fits: int | None = None,
    ) -> None:
        size = tokens_of(parts)
        if always_fits is not None and size <= always_fits:
            return
        comments = [part.comment or "" for part in parts if part.type == "quote"]
        added = size + sum(map(estimate_tokens, [*comments, *(text for _, text in notes)]))
        budget = writer.facts.input_budget_tokens
        total = self._snapshots.rendered(writer.task.snapshot).tokens + writer.total_tokens + added
        if budget is not None and total > budget:
            raise Refusal(
                Reason.INPUT_OVER_BUDGET,
                f"With these {added:,} or so tokens the input would be about {total:,}, and the route takes "
                f"{budget:,}. Nothing was stored. Send less, or compact the thread.",
                estimatedTokens=total,
                budgetTokens=budget,
            )
