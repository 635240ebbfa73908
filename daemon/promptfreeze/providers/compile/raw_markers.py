"""Adds or moves the cache markers of a request that another program wrote."""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import frozen

from promptfreeze.core.routes import Facts
from promptfreeze.providers.api import Api
from promptfreeze.providers.encoding import takes_markers
from promptfreeze.providers.raw_edits import marker_fields, replaced, unmarked, value_at, with_marker
from promptfreeze.providers.raw_request import Located, Path, RawRequest, field_of, has_long_ttl, is_answer
from promptfreeze_protocol.models.base import JsonObject

from .markers import is_within_reach, marker_for

TOOLS, SYSTEM = -2, -1
_TEXT_TYPES = ("text", "input_text")
_MARKABLE = (
    *_TEXT_TYPES,
    *("image", "image_url", "input_image", "document", "file", "input_file", "tool_use", "tool_result"),
)
_RUNS = ("tool_use", "tool_result")


class Spot(NamedTuple):
    """A block of the prompt."""

    position: int
    """Blocks up to here, for the look-back."""
    message: int
    """Its number, or `TOOLS`, or `SYSTEM`."""
    path: Path
    value: object


@frozen
class MarkerNeeds:
    """What the conversation so far says of this request."""

    writes_history: bool
    """A later request is likely to read it."""
    writes_start: bool
    """Another conversation is likely to read the tools and the system prompt."""
    guesses_notes: bool
    notes_move: bool
    """The end of the previous request was not sent again."""
    answer_at: int | None
    """The first message of the answer to the previous request."""
    appended_blocks: int = 0


class Layout:
    """Where a request has markers, and where it could have them."""

    def __init__(self, api: Api, request: RawRequest, facts: Facts) -> None:
        self.api, self.request, self.facts = api, request, facts
        self.spots: list[Spot] = []
        self.marked: list[tuple[Spot, Path]] = []
        """With the path of what holds the marker, which may be inside the block, or around it."""
        if not takes_markers(facts):
            return
        self._add(TOOLS, request.tools)
        self._add(SYSTEM, request.system)
        for number, message in enumerate(request.messages):
            self._add(number, _blocks_of(message))
            if marker_fields(message.value) and self.spots:
                self.marked.append((self.spots[-1], message.path))

    @property
    def marks_its_end(self) -> bool:
        """The provider does it."""
        is_implicit = self.facts.caching == "breakpoints" and not self.request.explicit_only
        return is_implicit or (self.request.marked and self.api.name == "anthropic-messages")

    @property
    def has_long_marker(self) -> bool:
        markers = (marker for spot, _ in self.marked for marker in marker_fields(spot.value).values())
        return any(map(has_long_ttl, markers))

    def last_markable(self, before: int | None = None) -> Spot | None:
        return next(filter(self.takes_marker, reversed(self.spots[:before])), None)

    def first_of(self, message: int) -> int:
        """The position of that message's first block."""
        earlier = (spot.position + 1 for spot in reversed(self.spots) if spot.message < message)
        return next(earlier, 0)

    def takes_marker(self, spot: Spot) -> bool:
        value, is_claude = spot.value, self.facts.caching == "markers"
        if spot.message == TOOLS:
            return self.api.name == "anthropic-messages"
        if spot.message >= 0:
            message = self.request.messages[spot.message].value
            if field_of(message, "clear_at") or (is_answer(message) and not is_claude):
                return False
        if isinstance(value, str):
            return bool(value.strip()) and spot.path[-1] in ("system", "content", "output")
        is_blank = field_of(value, "type") in _TEXT_TYPES and not str(field_of(value, "text") or "").strip()
        return field_of(value, "type") in _MARKABLE and not is_blank

    def collapsed_positions(self) -> list[int]:
        """As Anthropic's own API counts them: a run of calls, or of results, is one."""
        positions, count, before = [], 0, None
        for spot in self.spots:
            kind = field_of(spot.value, "type")
            count += not (kind == before and kind in _RUNS)
            positions.append(count)
            before = kind
        return positions

    def _add(self, message: int, blocks: list[Located]) -> None:
        for path, value in blocks:
            self.spots.append(spot := Spot(len(self.spots), message, path, value))
            if isinstance(value, dict):
                inner = value.get("content")
                for at, part in enumerate(inner if isinstance(inner, list) else ()):
                    if marker_fields(part):
                        self.marked.append((spot, (*path, "content", at)))
                if marker_fields(value):
                    self.marked.append((spot, path))


def missing_markers(layout: Layout, needs: MarkerNeeds) -> list[tuple[Spot, bool]]:
    """The most useful first, each with whether it is worth giving up one of the agent's own for."""
    have = [spot.position for spot, _ in layout.marked]
    end = layout.last_markable()
    if end and layout.marks_its_end:
        have.append(end.position)
    missing: list[tuple[Spot, bool]] = []
    for spot, is_needed in _wanted(layout, needs, end, have):
        if spot and spot.position not in have:
            have.append(spot.position)
            missing.append((spot, is_needed))
    return missing


def _wanted(
    layout: Layout, needs: MarkerNeeds, end: Spot | None, have: list[int]
) -> Iterator[tuple[Spot | None, bool]]:
    """`have` grows as these are taken. A marker before the last one adds nothing to the bill."""
    spots, facts = layout.spots, layout.facts
    turn = _last_turn_start(layout)
    has_note = len(spots) - turn > 1 and _is_text(spots[-1].value)
    before_note = layout.last_markable(len(spots) - 1) if has_note else None
    before_turn = layout.last_markable(turn)

    def is_covered(spot: Spot | None) -> bool:
        return spot is not None and spot.position <= max(have, default=-1)

    if needs.writes_history and needs.notes_move:
        yield before_note or before_turn, True
    elif needs.writes_history and not is_covered(end):
        yield end, True
    if warm := _previous_end(layout, needs):
        # Without its implicit entries, OpenAI looks only at the markers themselves.
        is_exact = facts.caching == "breakpoints" and layout.request.explicit_only
        # What was appended lies between, and so may the start of the answer.
        reach = 1 if is_exact else facts.look_back - 3 * needs.appended_blocks
        if is_covered(warm) and not is_within_reach(warm.position, have, reach):
            yield warm, True
    if needs.guesses_notes and is_covered(before_note):
        yield before_note, False
    start = layout.last_markable(layout.first_of(0))
    has_marked_start = any(spot.message == SYSTEM for spot, _ in layout.marked)
    if not has_marked_start and (needs.writes_start or (needs.guesses_notes and is_covered(start))):
        yield start, False
    if needs.notes_move and is_covered(before_turn):
        yield before_turn, False


def _previous_end(layout: Layout, needs: MarkerNeeds) -> Spot | None:
    """Where a marker finds the previous request's entry."""
    if needs.answer_at is None:
        return None
    answer = layout.first_of(needs.answer_at)
    if needs.appended_blocks and layout.facts.caching == "markers":
        # That entry may end in what was appended.
        return next(filter(layout.takes_marker, layout.spots[answer:]), None)
    return layout.last_markable(answer)


def with_markers(
    body: JsonObject, layout: Layout, missing: list[tuple[Spot, bool]], long_ttl: bool
) -> JsonObject:
    """Within the limit. A new marker takes the TTL of the agent's next one, so that their order holds."""
    facts, own = layout.facts, list(layout.marked)
    ttls = [(spot.position, _is_long(body, path)) for spot, path in own]
    ttls += [(len(layout.spots), layout.request.long_ttl)] * layout.request.marked
    room = facts.max_markers - len(ttls) if facts.caching == "markers" else len(missing)
    for spot, is_needed in missing:
        if room <= 0:
            if not (is_needed and (spare := _least_useful(own))):
                continue
            own.remove(spare)
            body, room = replaced(body, spare[1], unmarked(value_at(body, spare[1]))), room + 1
        later = (is_long for position, is_long in ttls if position > spot.position)
        is_long = long_ttl or next(later, bool(ttls) and ttls[-1][1])
        body, room = with_marker(body, spot.path, marker_for(facts, is_long), layout.api.text_type), room - 1
    return body


def with_long_ttl(body: JsonObject, layout: Layout) -> JsonObject:
    if layout.facts.caching == "breakpoints":
        return body | {"prompt_cache_options": (body.get("prompt_cache_options") or {}) | {"ttl": "12h"}}
    for path in [path for _, path in layout.marked] + [()] * layout.request.marked:
        body = with_marker(body, path, marker_for(layout.facts, True), layout.api.text_type)
    return body


def _least_useful(own: list[tuple[Spot, Path]]) -> tuple[Spot, Path] | None:
    """The end of the start is shared with other conversations, and the last marker is the furthest."""
    in_start = [each for each in own if each[0].message < 0]
    return next((each for each in own[:-1] if each not in in_start[-1:]), None)


def _is_long(body: JsonObject, path: Path) -> bool:
    return any(map(has_long_ttl, marker_fields(value_at(body, path)).values()))


def _last_turn_start(layout: Layout) -> int:
    messages = layout.request.messages
    answers = (at for at in range(len(messages), 0, -1) if is_answer(messages[at - 1].value))
    return layout.first_of(next(answers, 0))


def _is_text(value: object) -> bool:
    return isinstance(value, str) or field_of(value, "type") in _TEXT_TYPES


def _blocks_of(message: Located) -> list[Located]:
    path, value = message
    if not isinstance(value, dict):
        return [message]
    blocks = []
    for name in ("content", "output", "tool_calls"):
        if isinstance(held := value.get(name), list):
            blocks += [Located((*path, name, at), block) for at, block in enumerate(held)]
        elif held:
            blocks.append(Located((*path, name), held))
    return blocks
