"""From a thread's stored messages to the ones that the model sees."""

from collections.abc import Sequence

import orjson

from promptfreeze.core.prompt.snapshot import Snapshot
from promptfreeze.core.request import LateUpdate, ModelMessage
from promptfreeze_protocol.models.parts import Part, TextPart, ToolCallPart, ToolResultPart

from .quotes import quotes_block
from .records import Entry, Note, parts_of


class ThreadHistory:
    """Grows with its thread, so that earlier messages keep their identity and are encoded once."""

    def __init__(self, thread_id: str, chain: Sequence[Entry], snapshot: Snapshot) -> None:
        self.shown: list[ModelMessage] = []
        self.entries = _visible(chain)
        self.head_id = chain[-1].id if chain else None
        self.inherited = 0
        self.turn_start = 0
        self.has_images = False
        self.notes: dict[tuple[str, str], str] = {}
        """The version of each amendment and rule that the model saw last, in that order."""
        self.late: list[LateUpdate] = []
        self.attempts: dict[str, str] = {}
        """The id of each answered request, by its prefix hash."""
        self._thread_id = thread_id
        self._epoch = snapshot.epoch
        self._native_tools = snapshot.runtime.native_tools
        self._calls: dict[str, str] = {}
        self._results: dict[str, ToolResultPart] = {}
        self._held_back: list[ModelMessage] = []
        self._notes_start = 0
        self._inheriting = True
        repaired, unreasoned = (_before_last(chain, k) for k in ("history_repair", "reasoning_dropped"))
        for entry in self.entries:
            self._show(entry, entry.id in repaired, entry.id in unreasoned)

    def extend(self, entries: Sequence[Entry], snapshot: Snapshot) -> bool:
        """Add what follows the head. False if that changes earlier messages, and needs a new History."""
        if (snapshot.epoch, snapshot.runtime.native_tools) != (self._epoch, self._native_tools):
            return False
        if any(entry.message.role == "summary" or is_recovery(entry) for entry in entries):
            return False
        for entry in entries:
            self.entries.append(entry)
            self._show(entry, repaired=False, unreasoned=False)
            self.head_id = entry.id
        return True

    def has(self, note: Note) -> bool:
        return self.notes.get((note.kind, note.key)) == note.version

    def seen_in_order(self, notes: Sequence[Note]) -> int:
        """How many of `notes`, from the first, the model has seen, each more recently than the one before."""
        later = iter(self.notes.items())
        return sum(((note.kind, note.key), note.version) in later for note in notes)

    def _show(self, entry: Entry, repaired: bool, unreasoned: bool) -> None:
        role, parts = entry.message.role, entry.message.parts
        self._inheriting &= entry.thread_id != self._thread_id
        self.has_images |= _has_image(parts)
        if role == "context":
            self._show_note(entry)
        else:
            if role == "assistant":
                self._show_answer(entry, repaired, unreasoned)
            elif role == "tool":
                self._show_results([part for part in parts if part.type == "toolResult"])
            else:
                self.turn_start = self._notes_start
                self.shown.append(
                    ModelMessage("user", _summary(entry) if role == "summary" else _spoken(parts))
                )
            self._notes_start = len(self.shown)
        if self._inheriting:
            self.inherited = len(self.shown)

    def _show_note(self, entry: Entry) -> None:
        note = entry.note
        assert note is not None
        folded_in = note.kind == "amendment" and note.version != str(self._epoch)
        if is_recovery(entry) or folded_in:
            return
        if entry.late:
            self.late.append(entry.late)
            self.shown.append(ModelMessage("late", tuple(entry.message.parts), late=entry.late))
            return
        self.notes.pop((note.kind, note.key), None)
        self.notes[note.kind, note.key] = note.version
        # Nothing may stand between a call and its result.
        (self._held_back if self._calls else self.shown).append(
            ModelMessage("user", tuple(entry.message.parts))
        )

    def _show_answer(self, entry: Entry, repaired: bool, unreasoned: bool) -> None:
        message, sent = entry.message, entry.sent
        if sent:
            self.attempts[sent.prefix_hash] = sent.attempt_id
        if message.status != "completed":
            parts = parts_of(message.text) if message.status == "stopped" else []
        elif repaired or not self._native_tools:
            parts = self._plain(message.parts, keep_reasoning=not unreasoned)
        else:
            parts = [p for p in message.parts if not (unreasoned and p.type == "opaque" and p.reasoning)]
            self._calls = {call.call_id: call.call_id for call in message.tool_calls}
        if parts:
            answers, epoch = (sent.prefix_hash, sent.epoch) if sent else (None, 0)
            self.shown.append(ModelMessage("assistant", tuple(parts), message.origin, answers, epoch))

    def _plain(self, parts: list[Part], keep_reasoning: bool) -> list[Part]:
        """An answer whose calls have ids of our making, without the blocks of hosted tools."""
        plain: list[Part] = []
        for part in parts:
            if part.type == "toolCall" and part.call_id not in self._calls:
                call_id = self._calls[part.call_id] = f"call_{len(self.shown)}_{len(self._calls)}"
                call = part.model_copy(update={"call_id": call_id})
                plain.append(call if self._native_tools else _call_as_text(part))
            elif part.type == "text":
                plain.append(_uncited(part))
            elif part.type == "opaque" and part.reasoning and keep_reasoning:
                plain.append(part)
        return plain

    def _show_results(self, results: list[ToolResultPart]) -> None:
        self._results.update((result.call_id, result) for result in results)
        if not self._calls or not self._results.keys() >= self._calls.keys():
            return
        ordered = [
            self._results[stored]
            if stored == shown
            else self._results[stored].model_copy(update={"call_id": shown})
            for stored, shown in self._calls.items()
        ]
        if self._native_tools:
            self.shown.append(ModelMessage("tool", tuple(ordered)))
        else:
            self.shown.append(
                ModelMessage("user", tuple(p for result in ordered for p in _result_as_text(result)))
            )
        self.shown += self._held_back
        self._calls, self._results, self._held_back = {}, {}, []


def is_recovery(entry: Entry) -> bool:
    return entry.note is not None and entry.note.kind in ("history_repair", "reasoning_dropped")


def _visible(chain: Sequence[Entry]) -> list[Entry]:
    visible: list[Entry] = []
    for entry in chain:
        if entry.message.role == "summary":
            ids = [earlier.id for earlier in visible]
            visible = [entry, *(visible[ids.index(entry.keep_from_id) :] if entry.keep_from_id else ())]
        else:
            visible.append(entry)
    return visible


def _before_last(chain: Sequence[Entry], kind: str) -> set[str]:
    last = max((i for i, entry in enumerate(chain) if entry.note and entry.note.kind == kind), default=0)
    return {entry.id for entry in chain[:last]}


def _has_image(parts: Sequence[Part] | str) -> bool:
    return not isinstance(parts, str) and any(
        _has_image(part.content) if part.type == "toolResult" else part.type == "image" for part in parts
    )


def _spoken(parts: list[Part]) -> tuple[Part, ...]:
    quotes = [part for part in parts if part.type == "quote"]
    rest = tuple(part for part in parts if part.type != "quote")
    return (TextPart(text=quotes_block(quotes)), *rest) if quotes else rest


def _summary(entry: Entry) -> tuple[Part, ...]:
    text = f"<conversation-summary>\n{entry.message.text}\n</conversation-summary>"
    return (TextPart(text=f"The earlier part of this conversation was replaced by a summary.\n{text}"),)


def _uncited(text: TextPart) -> TextPart:
    """A citation points into a hosted tool's result, and is refused without it."""
    native = {name: value for name, value in (text.native or {}).items() if name != "citations"}
    return TextPart(text=text.text, native=native or None)


def _call_as_text(call: ToolCallPart) -> TextPart:
    return TextPart(text=f"[Called {call.name} with {orjson.dumps(call.input).decode()}]")


def _result_as_text(result: ToolResultPart) -> list[Part]:
    return [TextPart(text="[Tool error]" if result.is_error else "[Tool result]"), *parts_of(result.content)]
