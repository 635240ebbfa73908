"""What became of a request's messages in a later one."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.observed import Piece

from .outlines import OutlinedBlock, changed_value, is_respelled, read_message, role_of, shared_start_tokens

WORTH_A_MARKER_TOKENS = 1_024
_CHANCE_TOKENS = 64
# What a message's size may change by when its ids are made anew.
_ID_TOKENS = 16
# When these change, nothing else tells which of them did.
_TELLING_KINDS = ("image", "file", "reasoning")


class HistoryChange(NamedTuple):
    cause: Cause
    kept_tokens: int
    """Of the old messages from the first that differs: what the new request still holds."""
    unchanged_tokens: int = 0
    """The part of that which is still in its place, at the start."""


def shared_length(old: Sequence[Piece], new: Sequence[Piece]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (was, now) in pairs if was.hash != now.hash), min(len(old), len(new)))


def hashes(pieces: Iterable[Piece]) -> set[str]:
    return {piece.hash for piece in pieces}


def tokens(pieces: Iterable[Piece]) -> int:
    return sum(piece.tokens for piece in pieces)


def history_change(old: Sequence[Piece], new: Sequence[Piece], at: int, *, compacted: bool) -> HistoryChange:
    """`at` is the first old message that the new request does not have in its place."""
    old, new = old[at:], new[at:]
    has_shrunk = 2 * len(new) < len(old) and 2 * tokens(new) < tokens(old)
    if compacted or (has_shrunk and not at):
        return HistoryChange(Cause(kind="compacted", message=at), 0)
    if (kept := note_left_behind(old, new)) is not None:
        return HistoryChange(Cause(kind="moving_note", message=at), kept, kept)
    # A change that leaves the later history standing has it paid for again.
    if len(new) > 1 and (_is_standing(old, new) or _is_reworded(old, new)):
        return HistoryChange(_in_place(old, new, at), _kept(old, new))
    same = shared_start_tokens(old[0], new[0]) if new else 0
    return HistoryChange(Cause(kind="edited" if len(old) == 1 else "rewound", message=at), same, same)


def unanswered_start(old: Sequence[Piece], new: Sequence[Piece], at: int) -> int:
    """The tokens that both have in common after the last answer, such as a document before a question."""
    if at >= min(len(old), len(new)):
        return 0
    unanswered = takewhile(lambda piece: role_of(piece) == "user", reversed(old[:at]))
    return tokens(unanswered) + shared_start_tokens(old[at], new[at])


def note_left_behind(old: Sequence[Piece], new: Sequence[Piece]) -> int | None:
    """If only the end of the old request is gone, and it was answered: the tokens that remain of `old`."""
    roles = [role_of(piece) for piece in new]
    if "assistant" not in roles:
        has_moved = len(new) > len(old) == 1 and old[0].hash == new[-1].hash
        return 0 if has_moved else None
    if any(role_of(piece) in ("assistant", None) for piece in old):
        return None
    replayed = new[: roles.index("assistant")]
    before = [block for piece in old for block in read_message(piece.outline).blocks]
    after = [block for piece in replayed for block in read_message(piece.outline).blocks]
    lost = [block for block in before if block not in after]
    if not lost or any(block.kind != "text" and not _grew_a_note(block, after) for block in lost):
        return None
    is_replaced = len(before) == len(after) and (before[-1] == after[-1] or _same_wording(before, after))
    is_regrouped = len(lost) == len(before) and 0 < len(after) != len(before)
    return None if is_replaced or is_regrouped else min(tokens(old), tokens(replayed))


def goes_on_altered(old: Sequence[Piece], new: Sequence[Piece]) -> bool:
    """Whether `new` answers the whole of `old`, and repeats most of it behind a change."""
    at = shared_length(old, new)
    if at in (len(old), len(new)) or not any(role_of(piece) == "assistant" for piece in new[at:]):
        return False
    if at and len(old) > at + 1 and len(new) > len(old) and _has_new_ids(old[at:], new[at:]):
        return True
    sent = hashes(new[at:])
    before, after = (read_message(each[at].outline).blocks for each in (old, new))
    wordings = {block.wording for block in after}
    repeated = tokens(piece for piece in old[at:] if piece.hash in sent)
    if old[at].hash not in sent:
        repeated += sum(block.tokens for block in before if block.wording in wordings)
    has_its_end = old[-1].hash in sent or (len(old) == at + 1 and bool(before) and before[-1] in after)
    return has_its_end and repeated >= WORTH_A_MARKER_TOKENS and 2 * repeated > tokens(old[at:])


def _has_new_ids(old: Sequence[Piece], new: Sequence[Piece]) -> bool:
    """The same calls, with results of the same sizes."""
    pairs = zip(old, new, strict=False)
    if any(role_of(was) != role_of(now) or abs(was.tokens - now.tokens) > _ID_TOKENS for was, now in pairs):
        return False
    before, after = (
        [
            block.inner
            for piece in each
            for block in read_message(piece.outline).blocks
            if block.kind == "call"
        ]
        for each in (old, new[: len(old)])
    )
    return bool(before) and before == after and tokens(old) >= WORTH_A_MARKER_TOKENS


def _same_wording(before: list[OutlinedBlock], after: list[OutlinedBlock]) -> bool:
    return [block.wording for block in before] == [block.wording for block in after]


def _grew_a_note(block: OutlinedBlock, replayed: list[OutlinedBlock]) -> bool:
    """Some agents append their note to the last tool result, which is then replayed a little shorter."""
    others = (each for each in replayed if each.kind == block.kind == "result")
    return any(block.tokens <= 2 * each.tokens < 2 * block.tokens for each in others)


def _is_standing(old: Sequence[Piece], new: Sequence[Piece]) -> bool:
    """A few short messages, such as "OK.", recur in any two branches."""
    sent = hashes(new)
    return (
        old[-1].hash in sent
        or tokens({piece.hash: piece for piece in old if piece.hash in sent}.values()) > _CHANCE_TOKENS
    )


def _is_reworded(old: Sequence[Piece], new: Sequence[Piece]) -> bool:
    """The same turns in other bytes, as when ids or times are made anew, and then more of them."""
    pairs = zip(old, new, strict=False)
    return len(new) > len(old) and all(role_of(was) and role_of(was) == role_of(now) for was, now in pairs)


def _kept(old: Sequence[Piece], new: Sequence[Piece]) -> int:
    """A message that changed in its place counts with the smaller of its two sizes."""
    known, sent = hashes(old), hashes(new)
    kept = tokens(piece for piece in old if piece.hash in sent)
    for was, now in zip(old, new, strict=False):
        if was.hash not in sent and now.hash not in known:
            kept += min(was.tokens, now.tokens)
    return kept


def _in_place(old: Sequence[Piece], new: Sequence[Piece], at: int) -> Cause:
    if not (old[0].outline and new[0].outline):
        return Cause(kind="history_changed", message=at)
    if gone := _shift(old, new):
        kinds = {block.kind for piece in old[:gone] for block in read_message(piece.outline).blocks}
        if kinds == {"reasoning"}:
            return Cause(kind="reasoning_dropped", message=at, block="reasoning")
        if hashes(old[:gone]) <= hashes(new) and kinds == {"text"} and gone == 1:
            return Cause(kind="moving_note", message=at)
        return Cause(kind="messages_dropped", message=at, count=gone)
    before, after = read_message(old[0].outline).blocks, read_message(new[0].outline).blocks
    if len(old) == 1 and old[0].hash == new[-1].hash:
        return Cause(kind="moving_note", message=at)
    if _shift(new, old):
        return Cause(kind="block_added", message=at, block=after[0].kind if after else None)
    return _block_change(before, after, at)


def _shift(longer: Sequence[Piece], shorter: Sequence[Piece]) -> int:
    """How many messages must leave the start of `longer` for it to go on like `shorter`."""
    starts = (index for index, piece in enumerate(longer) if piece.hash == shorter[0].hash)
    return next(starts, 0)


def _block_change(before: list[OutlinedBlock], after: list[OutlinedBlock], at: int) -> Cause:
    gone = [block for block in before if block not in after]
    come = [block for block in after if block not in before]
    if not gone:
        kind: CauseKind = "block_added" if come else "block_changed"
        return Cause(kind=kind, message=at, block=come[0].kind if come else None)
    if come and gone[0].note and come[0].note and _same_wording(gone, come):
        value = changed_value(gone[0].note, come[0].note)
        return Cause(kind="message_value", message=at, block="text", looks_like=value)
    if come and gone[0].kind == come[0].kind == "call" and is_respelled(gone[0], come[0]):
        return Cause(kind="replay_differs", message=at, block="call")
    removed = [block for block in gone if all(block.kind != other.kind for other in come)]
    if not removed:
        return Cause(kind="block_changed", message=at, block=gone[0].kind)
    block = next((block for block in removed if block.kind in _TELLING_KINDS), removed[0])
    kind = "reasoning_dropped" if block.kind == "reasoning" else "block_removed"
    return Cause(kind=kind, message=at, block=block.kind)
