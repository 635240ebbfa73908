"""An observed agent's conversations, followed by hashes alone."""

from collections.abc import Sequence

from attrs import evolve, field, frozen

from promptfreeze.core.hashing import digest
from promptfreeze.core.inputs.sources import Source
from promptfreeze_protocol.models.inputs import ApiFormat
from promptfreeze_protocol.models.observed import ObservedPrompt, ObserveRequestParams, SentFile
from promptfreeze_protocol.models.usage import Purpose

from .followed import Followed, text_hash
from .history_diff import (
    WORTH_A_MARKER_TOKENS,
    goes_on_altered,
    hashes,
    note_left_behind,
    shared_length,
    tokens,
    unanswered_start,
)
from .kernel_diff import kernel_changes
from .outlines import TAG_LENGTH, read_message

_TURNS_KEPT = 32
# A request for a title or a commit message has an instruction and its material, and no more.
_MOST_SIDE_MESSAGES = 2
# A question, its answer and the next question do not recur by chance.
_TELLING_MESSAGES = 3
_SAME_SITTING_SECONDS = 1800


@frozen
class Conversation:
    task_id: str
    api: ApiFormat
    base_url: str
    model: str
    seen_at: float
    is_subagent: bool = False
    last: ObservedPrompt | None = None
    """Of the last turn that reached the model. Its files are all that the model is known to have."""
    turns: tuple[tuple[int, str], ...] = ()
    """The message count and attempt of the latest turns that `last` starts with, itself included."""
    response: str | None = None
    calls_tools: bool = False
    compacted: bool = False
    """A compaction was answered, and the history has not started again yet."""
    calls: str | None = None
    """The outline of the last answer's tool calls."""
    followed: Followed = field(factory=Followed)
    provider: str = ""
    """As a transcript names it. It counts where `base_url` is empty, since no gateway has seen one."""


def short_hash(data: str | bytes) -> str:
    return digest(data)[:16]


def sendable_text(source: Source) -> str:
    """Of a skill, workflow or subagent, agents list the description and send the body only on demand."""
    return source.description if source.loading == "listed" else source.text


def file_hash(source: Source) -> str:
    return text_hash(sendable_text(source))


def continued(recent: Sequence[Conversation], prompt: ObservedPrompt) -> Conversation | None:
    """For an agent that sends no ids: the conversation whose history this is. `recent` is latest first."""
    if prompt.continues:
        return next((each for each in recent if each.response == prompt.continues), None)
    scores = [_kinship(each.last, prompt) if each.last else 0 for each in recent]
    return recent[scores.index(max(scores))] if any(scores) else None


def served(recent: Sequence[Conversation], seen: ObserveRequestParams) -> Conversation | None:
    """For a request with no ids and a new history: the conversation whose subagent or errand it is."""
    prompt = seen.prompt
    for each in sorted(recent, key=lambda each: not (each.last and flattens(each.last, prompt))):
        if each.last and abs(seen.answer.started_at - each.seen_at) < _SAME_SITTING_SECONDS:
            delegates = each.calls_tools and prompt.tools.hash != each.last.tools.hash
            if not each.is_subagent and (delegates if prompt.tool_count else _is_errand(each.last, prompt)):
                return each
    return None


def purpose_of(conversation: Conversation, seen: ObserveRequestParams) -> Purpose:
    last = conversation.last
    return seen.purpose or ("side" if last and _is_errand(last, seen.prompt) else "turn")


def whole_prompt(conversation: Conversation, prompt: ObservedPrompt) -> ObservedPrompt:
    """With the history that the provider holds."""
    if not (conversation.last and prompt.continues and prompt.continues == conversation.response):
        return prompt
    held, detail = conversation.last.messages, prompt.detail
    if detail:
        markers = [each.model_copy(update={"message": each.message + len(held)}) for each in detail.markers]
        detail = detail.model_copy(update={"markers": markers})
    return prompt.model_copy(update={"messages": held + prompt.messages, "detail": detail})


def flattens(last: ObservedPrompt, prompt: ObservedPrompt) -> bool:
    """Whether the prompt repeats the history of `last` as plain text."""
    return bool(prompt.detail and prompt.detail.flattens and prompt.detail.flattens in hashes(last.messages))


def estimated_tokens(prompt: ObservedPrompt) -> int:
    return tokens([prompt.tools, prompt.system, *prompt.messages])


def after_turn(
    conversation: Conversation, seen: ObserveRequestParams, prompt: ObservedPrompt
) -> Conversation:
    last = conversation.last
    shared = shared_length(last.messages, prompt.messages) if last else 0
    turns = [turn for turn in conversation.turns if turn[0] <= shared]
    return evolve(
        conversation,
        api=seen.api,
        base_url=seen.base_url,
        model=seen.model,
        seen_at=seen.answer.started_at,
        last=prompt.model_copy(update={"files": _known_files(last, prompt)}),
        turns=(*turns, (len(prompt.messages), seen.attempt_id))[-_TURNS_KEPT:],
        response=seen.answer.response,
        calls_tools=seen.answer.calls_tools,
        compacted=False,
        calls=seen.answer.calls,
    )


def _kinship(last: ObservedPrompt, prompt: ObservedPrompt) -> int:
    """How many messages speak for one conversation; 0 if too few do."""
    shared, known = shared_length(last.messages, prompt.messages), len(last.messages)
    if shared == known > 0:
        return shared + 1
    if _asks_about_the_same(last, prompt, shared):
        return shared + 1
    if known == len(prompt.messages) == 1 and not prompt.tool_count:
        # A script that puts one question after another to the same system prompt.
        return int((prompt.tools.hash, prompt.system.hash) == (last.tools.hash, last.system.hash))
    if _answers_with_a_note_gone(last, prompt, shared) or goes_on_altered(last.messages, prompt.messages):
        return shared + 1
    # Aider moves and rewrites messages.
    kept = len(hashes(last.messages) & hashes(prompt.messages))
    return kept if shared >= _TELLING_MESSAGES or (kept > 1 and 2 * kept >= len(hashes(last.messages))) else 0


def _asks_about_the_same(last: ObservedPrompt, prompt: ObservedPrompt, shared: int) -> bool:
    """A script that puts another question to a long text, or adds each step to its one message."""
    if shared != len(last.messages) - 1 or len(prompt.messages) != len(last.messages):
        return False
    is_long = unanswered_start(last.messages, prompt.messages, shared) >= WORTH_A_MARKER_TOKENS
    return is_long and _starts_alike(last, prompt)


def _answers_with_a_note_gone(last: ObservedPrompt, prompt: ObservedPrompt, shared: int) -> bool:
    old, new = last.messages[shared:], prompt.messages[shared:]
    if not (old and new) or len(prompt.messages) <= len(last.messages) or not _starts_alike(last, prompt):
        return False
    starts = [
        [(b.kind, b.inner[:TAG_LENGTH]) for b in read_message(each[0].outline).blocks[:1]]
        for each in (old, new)
    ]
    return note_left_behind(old, new) is not None and (shared > 0 or starts[0] == starts[1])


def _starts_alike(last: ObservedPrompt, prompt: ObservedPrompt) -> bool:
    """The system prompts are the same but for a date, a counter or an id."""
    return last.system.hash == prompt.system.hash or any(
        change.kind == "system_value" for change in kernel_changes(last, prompt)
    )


def _is_errand(last: ObservedPrompt, prompt: ObservedPrompt) -> bool:
    if not prompt.tool_count and flattens(last, prompt):
        return True
    has_fewer_tools = not prompt.tool_count or prompt.tool_count < last.tool_count
    is_short = len(prompt.messages) <= _MOST_SIDE_MESSAGES and not prompt.continues
    is_foreign = not shared_length(last.messages, prompt.messages) and not _starts_alike(last, prompt)
    return is_foreign and ((is_short and has_fewer_tools) or bool(last.tool_count and not prompt.tool_count))


def _known_files(last: ObservedPrompt | None, prompt: ObservedPrompt) -> list[SentFile]:
    """A piece that is sent again holds what it held, though a new gateway no longer knows that text."""
    order = {piece.hash: at for at, piece in enumerate([prompt.tools, prompt.system, *prompt.messages])}
    files = {file.path: file for file in prompt.files if file.piece in order}
    for file in last.files if last else ():
        found = files.get(file.path)
        if file.piece not in order or (found and file.guessed):
            continue
        if found is None or found.guessed or order[found.piece] <= order[file.piece]:
            files[file.path] = file
    return list(files.values())


def changed_files(last: ObservedPrompt, prompt: ObservedPrompt, shared: int) -> tuple[str, ...]:
    """The files that came, went or changed in the first piece that differs."""
    pairs = [
        (last.tools, prompt.tools),
        (last.system, prompt.system),
        *zip(last.messages[shared : shared + 1], prompt.messages[shared:], strict=False),
    ]
    changed = next(({old.hash, new.hash} for old, new in pairs if old.hash != new.hash), set())
    before, after = last.files, _known_files(last, prompt)
    differing = {(f.path, f.hash) for f in before} ^ {(f.path, f.hash) for f in after}
    paths = {f.path for f in (*before, *after) if f.piece in changed and (f.path, f.hash) in differing}
    return tuple(sorted(paths))
