"""Which frozen prompt a turn goes on from, and whether its changes are appended or let through."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from attrs import frozen

from promptfreeze.core.hashing import estimate_tokens
from promptfreeze.core.prompt.amendment import amendment_of
from promptfreeze.core.prompt.line_diff import common_length

from .record import Addition, FrozenPrompt, FrozenTool, Preamble, line_edits

# Many conversations open with the same few words.
_TELLING_TOKENS = 50
# Beyond this, a model follows a new prompt better than an old one with corrections.
_MOST_ADDITIONS = 64
_SMALL_CHANGE_TOKENS = 500
_LONG_LINE = 600
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=\S)|(?<=。)(?=\S)")
# Near enough for every provider, as shares of the input price.
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25


class HashedMessage(NamedTuple):
    hash: str
    first_block: str
    """Its hash. A note that is added at the end leaves it as it is."""
    tokens: int
    is_answer: bool
    has_reasoning: bool


@frozen(eq=False, slots=False)
class AgentTurn:
    """An agent's request, as it sent it."""

    opening: Preamble
    messages: Sequence[HashedMessage]
    is_subagent: bool
    has_id: bool

    @cached_property
    def hashes(self) -> tuple[str, ...]:
        return tuple(message.hash for message in self.messages)

    @cached_property
    def answered(self) -> int:
        """The number of messages up to the last answer."""
        return next((at for at in range(len(self.messages), 0, -1) if self.messages[at - 1].is_answer), 0)

    @property
    def question(self) -> str:
        return self.first_block(self.answered)

    def first_block(self, at: int) -> str:
        return self.messages[at].first_block if at < len(self.messages) else ""

    def tokens(self, messages: int | None = None) -> int:
        """Of the system prompt and that many messages."""
        return estimate_tokens(self.opening.system) + sum(each.tokens for each in self.messages[:messages])


class Kin(NamedTuple):
    prompt: FrozenPrompt
    """With only the additions whose place is still in the history."""
    shared: int
    is_own: bool
    """The agent's ids say that it is the same conversation."""
    goes_on: bool
    """The turn holds the last request, or all but a note at its end, and an answer to it."""
    is_told: bool
    has_twin: bool = False
    """Another branch got the same request with other additions, so the answer may be bound to either."""

    @property
    def lost_its_end(self) -> bool:
        return self.goes_on and self.shared < len(self.prompt.messages)


def closest(turn: AgentTurn, own: Sequence[FrozenPrompt], others: Sequence[FrozenPrompt]) -> Kin | None:
    """None where the turn starts a conversation, and wherever that is in doubt."""
    found = [_kin(turn, each, is_own=True) for each in own] + [_kin(turn, each, False) for each in others]
    sure = [kin for kin in found if _is_sure(turn, kin)]

    def rank(kin: Kin) -> tuple[int, bool, bool, bool]:
        return kin.shared, kin.is_own, kin.goes_on, kin.is_told

    best = max(sure, key=lambda kin: (rank(kin), kin.prompt.used_at), default=None)
    if best is None or best.is_own:
        return best
    if not best.is_told and any(kin.shared > best.shared for kin in found):
        return None
    rivals = [kin.prompt for kin in sure if rank(kin) == rank(best)]
    if all(
        each.opening == best.prompt.opening and each.additions == best.prompt.additions for each in rivals
    ):
        return best
    if not (best.is_told or any(message.has_reasoning for message in turn.messages[: best.shared])):
        return None
    return best._replace(has_twin=True)


def _kin(turn: AgentTurn, prompt: FrozenPrompt, is_own: bool) -> Kin:
    shared = common_length(prompt.messages, turn.hashes)

    def has_its_place(addition: Addition) -> bool:
        at = addition.after
        return at <= shared and at < len(turn.messages) and turn.messages[at].is_answer

    kept = tuple(takewhile(has_its_place, prompt.additions))
    if len(kept) < len(prompt.additions):
        prompt = prompt.model_copy(update={"additions": kept})
    asks_the_same = is_own or turn.first_block(prompt.answered) == prompt.question
    goes_on = shared >= prompt.answered and turn.answered > prompt.answered and asks_the_same
    return Kin(prompt, shared, is_own, goes_on, prompt.has_told(turn.opening))


def _is_sure(turn: AgentTurn, kin: Kin) -> bool:
    """Where the prompt has changed too, the history must leave no doubt."""
    if not turn.answered:
        return kin.is_told and turn.hashes == kin.prompt.messages
    if kin.is_own:
        return True
    has_shared_answer = any(message.is_answer for message in turn.messages[: kin.shared])
    if kin.is_told:
        return kin.goes_on or has_shared_answer
    # No two conversations have the same signature on their reasoning.
    if any(message.has_reasoning for message in turn.messages[: kin.shared]):
        return not turn.is_subagent
    if has_shared_answer:
        return kin.goes_on and not turn.is_subagent
    # Only the first words are shared, so this must be the very next turn, and no id may say otherwise.
    is_next = all(each.is_answer for each in turn.messages[len(kin.prompt.messages) : turn.answered])
    is_telling = bool(turn.opening.tools) or turn.messages[0].tokens >= _TELLING_TOKENS
    return kin.goes_on and is_next and is_telling and not (turn.is_subagent or turn.has_id)


def late_tools(prompt: FrozenPrompt, opening: Preamble) -> list[FrozenTool] | None:
    """Those that are new or changed. None if one was removed."""
    told = prompt.told_tools()
    if not told.keys() <= opening.tool_hashes.keys():
        return None
    return [tool for tool in opening.tools if tool.name not in told or told[tool.name].hash != tool.hash]


def appended(kin: Kin, turn: AgentTurn, tools: Sequence[FrozenTool]) -> FrozenPrompt | None:
    """With all that has changed appended. None where a miss is the better way."""
    prompt, system = kin.prompt, turn.opening.system
    if turn.messages[-1].is_answer or len(prompt.additions) >= _MOST_ADDITIONS:
        return None
    if _is_another(prompt.told_system(), system):
        return None
    addition = Addition(
        after=len(turn.messages),
        text=amendment_of(
            [("system prompt", _in_short_lines(prompt.told_system()), _in_short_lines(system))]
        ),
        tools=tuple(tools),
        edits=line_edits(prompt.opening.system, system),
    )
    is_large = estimate_tokens(addition.text) > max(_SMALL_CHANGE_TOKENS, estimate_tokens(system) // 2)
    miss = turn.tokens(kin.shared) + prompt.opening.tool_tokens
    # The tools are written either way.
    carrying = prompt.carried_tokens * _READ_PRICE + estimate_tokens(addition.text) * _WRITE_PRICE
    if is_large or carrying >= miss * (_WRITE_PRICE - _READ_PRICE):
        return None
    return prompt.model_copy(update={"additions": (*prompt.additions, addition)})


def _is_another(told: str, system: str) -> bool:
    """A short prompt that has lost most of its words is another role's, however cheap the amendment."""
    if estimate_tokens(told) > _SMALL_CHANGE_TOKENS:
        return False
    old, new = (Counter(re.findall(r"[^\W\d]+", text)) for text in (told, system))
    return 2 * (old & new).total() < old.total()


def _in_short_lines(text: str) -> str:
    """So that a date within a long paragraph does not repeat all of it."""
    lines = text.split("\n")
    if max(map(len, lines)) <= _LONG_LINE:
        return text
    return "\n".join(_SENTENCE_END.sub("\n", line) if len(line) > _LONG_LINE else line for line in lines)


def in_first_order(prompt: FrozenPrompt, opening: Preamble) -> Preamble:
    """The agent's own tools, with the known ones where they were, for a cache that reads up to the change."""
    told, sent = prompt.told_tools(), {tool.name: tool for tool in opening.tools}
    kept = [
        tool if tool.hash == sent[name].hash else sent[name] for name, tool in told.items() if name in sent
    ]
    return opening.model_copy(update={"tools": (*kept, *(t for t in opening.tools if t.name not in told))})
