"""A healthy conversation, and the ways to spoil it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import NamedTuple

from tests.simulator import ANTHROPIC, CHAT, RESPONSES

from .drafts import Block, Draft, Json, Message, Target, assistant, place_of, prose, user

_CALL_IDS = count()


@dataclass
class Scene:
    random: Random
    target: Target
    mended: list[Draft]
    at: int
    """The request that a single change is made in."""

    def __post_init__(self) -> None:
        self.spoiled: list[Draft] = []

    def spoil(self, since: int | None = None) -> list[Draft]:
        """Copies the healthy requests, and gives those from `since` on, to be changed."""
        self.spoiled = deepcopy(self.mended)
        return self.spoiled[self.at if since is None else since :]

    def place(self, index: int) -> int:
        return place_of(self.target.api, self.mended[-1].messages, index)


class Planted(NamedTuple):
    first: int
    """The first request that loses something."""
    cause: Json
    """Fields that its cause must have."""


def healthy(random: Random, target: Target) -> list[Draft]:
    system = [prose(random, random.randint(100, 500)) for _ in range(random.randint(16, 30))]
    tools = {name: prose(random, 60) for name in ("read", "mcp__git__log", "mcp__db__query", "write")}
    headers = random.choice([{}, {"x-session-id": f"s{random.random()}"}])
    messages = [Message("user", [Block("image", "QUJD"), Block("text", prose(random, 9_000))])]
    drafts = []
    for _ in range(random.randint(5, 7)):
        drafts.append(
            Draft(target.model, dict(tools), list(system), deepcopy(messages), headers=dict(headers))
        )
        messages += _round(random, random.randint(0, 2), random.randint(4_000, 9_000))
    return drafts


def _round(random: Random, calls: int, tokens: int) -> list[Message]:
    if not calls:
        return [assistant(prose(random, 50)), user(prose(random, tokens))]
    ids = [f"call_{next(_CALL_IDS)}" for _ in range(calls)]
    return [
        Message("assistant", [Block("call", f"{each}.py", each) for each in ids]),
        Message("user", [Block("result", prose(random, tokens // calls), each) for each in ids]),
    ]


def tools_shuffled(scene: Scene) -> Planted:
    for draft in scene.spoil():
        draft.tools = dict(reversed(draft.tools.items()))
    return Planted(scene.at, {"kind": "tools_reordered"})


def tool_added(scene: Scene) -> Planted:
    for draft in scene.spoil():
        draft.tools = {"mcp__web__fetch": "Fetches a page."} | draft.tools
    return Planted(scene.at, {"kind": "tools_added", "added": ["mcp__web__fetch"], "servers": ["web"]})


def tool_removed(scene: Scene) -> Planted:
    for draft in scene.spoil():
        del draft.tools["mcp__db__query"]
    return Planted(scene.at, {"kind": "tools_removed", "removed": ["mcp__db__query"], "servers": ["db"]})


def tool_reworded(scene: Scene) -> Planted:
    for draft in scene.spoil():
        draft.tools["write"] += " Not in plan mode."
    return Planted(scene.at, {"kind": "tools_reworded", "changed": ["write"]})


def _volatile_line(scene: Scene, kinds: tuple[str, ...] = ("date", "id", "counter")) -> tuple[int, str]:
    """Every healthy request gets the line, and every spoiled one another value in it."""
    line, kind = scene.random.randrange(8), scene.random.choice(kinds)
    words = {
        "date": "Today is 2027-01-{:02}.",
        "id": "Log folder: logs/9b7e{:02}d3",
        "counter": "Steps left: {}",
    }
    for draft in scene.mended:
        draft.system.insert(line, words[kind].format(1))
    for number, draft in enumerate(scene.spoil(0), 1):
        draft.system[line] = words[kind].format(number)
    return line + 1, kind


def value_in_system(scene: Scene) -> Planted:
    line, kind = _volatile_line(scene)
    return Planted(1, {"kind": "system_value", "line": line, "looks_like": kind})


def system_reworded(scene: Scene) -> Planted:
    line = scene.random.randrange(8)
    for draft in scene.spoil():
        draft.system.insert(line, "Always answer in French.")
    return Planted(scene.at, {"kind": "system_changed", "line": line + 1})


def setting_changed(scene: Scene) -> Planted | None:
    if scene.target.api == ANTHROPIC:
        fields: Json = {"tool_choice": {"type": "none"}}
        cause = {"setting": "tool_choice.type", "before": None, "after": "none"}
    else:
        fields, cause = {"parallel_tool_calls": False}, {"setting": "parallel_tool_calls", "after": "false"}
    for draft in scene.spoil():
        draft.fields = fields
    return Planted(scene.at, {"kind": "setting_changed", **cause})


def effort_switched(scene: Scene) -> Planted | None:
    if scene.target.api == CHAT:
        return None
    holder = "reasoning" if scene.target.api == RESPONSES else "output_config"
    for draft in scene.mended:
        draft.fields = {holder: {"effort": "medium"}}
    for draft in scene.spoil():
        draft.fields = {holder: {"effort": "low"}}
    cause = {"kind": "effort_switch", "setting": f"{holder}.effort", "before": "medium", "after": "low"}
    return Planted(scene.at, cause)


def model_switched(scene: Scene) -> Planted:
    """Mended, it would have had the later model all along."""
    for draft in scene.spoil(0)[: scene.at]:
        draft.model = scene.target.other_model
    return Planted(
        scene.at, {"kind": "model_switch", "before": scene.target.other_model, "after": scene.target.model}
    )


def paused_too_long(scene: Scene) -> Planted:
    scene.spoil()[0].pause = 2_000
    return Planted(scene.at, {"kind": "expired"})


def note_moves(scene: Scene) -> Planted | None:
    if scene.target.stores_intervals:
        return None
    is_own_message = scene.random.random() < 0.5
    for number, draft in enumerate(scene.spoil(0)):
        if is_own_message:
            draft.messages.append(user("Reminder: two skills are available."))
        else:
            draft.messages[-1].blocks.append(Block("text", f"<editor>The time is 10:0{number}.</editor>"))
    return Planted(1, {"kind": "moving_note", "message": int(is_own_message)})


def image_evicted(scene: Scene) -> Planted:
    for draft in scene.mended:
        draft.messages[0].blocks.insert(1, Block("image", "REVG"))
    for draft in scene.spoil():
        draft.messages[0].blocks[0] = Block("text", "[image removed]")
    return Planted(scene.at, {"kind": "block_removed", "block": "image", "message": 0})


def result_shortened(scene: Scene) -> Planted:
    for draft in scene.mended[1:]:
        draft.messages[1:1] = [
            Message("assistant", [Block("call", "a.py", "early")]),
            Message("user", [Block("result", "A line of the file. " * 100, "early")]),
        ]
    for draft in scene.spoil():
        draft.messages[2].blocks[0] = Block("result", "[cleared]", "early")
    return Planted(scene.at, {"kind": "block_changed", "block": "result", "message": scene.place(2)})


def oldest_dropped(scene: Scene) -> Planted:
    for draft in scene.mended[1:]:
        draft.messages[1:1] = [assistant("Shall I start?"), user("Yes, start.")]
    for draft in scene.spoil():
        del draft.messages[1:3]
    return Planted(scene.at, {"kind": "messages_dropped", "message": 1, "count": 2})


def marker_stuck(scene: Scene) -> Planted | None:
    if scene.target.stores_intervals:
        return None
    for draft in scene.spoil(0):
        draft.marks = ("system",)
        draft.fields = {} if scene.target.needs_markers else {"prompt_cache_options": {"mode": "explicit"}}
    return Planted(1, {"kind": "marker_stuck", "markers": ["the system prompt"]})


def markers_missing(scene: Scene) -> Planted | None:
    if scene.target.stores_intervals:
        return None
    for draft in scene.spoil(0):
        draft.marks = ()
        draft.fields = {} if scene.target.needs_markers else {"prompt_cache_options": {"mode": "explicit"}}
    return Planted(1, {"kind": "no_markers"})


def wide_turn(scene: Scene) -> Planted | None:
    if scene.target.stores_intervals:
        return None
    end = len(scene.mended[scene.at - 1].messages)
    wide = [each for step in range(25) for each in (assistant(f"Step {step}?"), user(f"Yes, step {step}."))]
    for draft in scene.mended[scene.at :]:
        draft.messages[end:end] = deepcopy(wide)
    scene.spoil()
    scene.mended[scene.at].also_marked = end - 1
    return Planted(scene.at, {"kind": "look_back", "message": scene.place(end) - 1})


def _add_compaction(scene: Scene) -> Draft:
    """Gives the spoiled one, which is still as it should be."""
    last = scene.mended[-1]
    ask = user("Your task is to create a detailed summary of the conversation so far.")
    scene.mended.append(replace(deepcopy(last), messages=[*deepcopy(last.messages), assistant("Done."), ask]))
    return scene.spoil(0)[-1]


def compaction_without_tools(scene: Scene) -> Planted:
    _add_compaction(scene).tools = {}
    return Planted(len(scene.mended) - 1, {"kind": "tools_left_out"})


def compaction_with_own_prompt(scene: Scene) -> Planted:
    request = _add_compaction(scene)
    request.tools, request.system = {}, ["You write summaries."]
    return Planted(len(scene.mended) - 1, {"kind": "own_prompt"})


def compaction_flattened(scene: Scene) -> Planted:
    request = _add_compaction(scene)
    lines = [f"[{each.role}]: {block.text}" for each in request.messages[:-1] for block in each.blocks]
    request.tools, request.system = {}, ["Condense this."]
    request.messages = [user("\n".join(lines))]
    return Planted(len(scene.mended) - 1, {"kind": "flattened"})


def fork_with_own_session(scene: Scene) -> Planted:
    _fork(scene)
    for draft in scene.spoil():
        draft.system.insert(0, "You are a fork.")
    return Planted(scene.at, {"kind": "system_changed", "line": 1, "against": "parent"})


def _fork(scene: Scene) -> None:
    parent = f"s{scene.random.random()}"
    for number, draft in enumerate(scene.mended):
        draft.headers = {"x-session-id": parent if number < scene.at else f"{parent} fork"}


def fork_on_another_model(scene: Scene) -> Planted:
    _fork(scene)
    planted = model_switched(scene)
    return Planted(scene.at, planted.cause | {"against": "parent"})


def fork_with_another_opening(scene: Scene) -> Planted:
    _fork(scene)
    for draft in scene.mended:
        draft.messages[0].blocks.insert(0, Block("text", "Skills: build, test."))
    for draft in scene.spoil():
        draft.messages[0].blocks[0] = Block("text", "Skills: test, build.")
    return Planted(scene.at, {"kind": "block_changed", "message": 0, "against": "parent"})


def date_in_first_message(scene: Scene) -> Planted:
    for draft in scene.mended:
        draft.messages[0].blocks.insert(0, Block("text", "Today is 2027-01-01."))
    for number, draft in enumerate(scene.spoil(0), 1):
        draft.messages[0].blocks[0] = Block("text", f"Today is 2027-01-{number:02}.")
    return Planted(1, {"kind": "message_value", "message": 0, "looks_like": "date"})


def last_marker_left_off(scene: Scene) -> Planted | None:
    if not scene.target.needs_markers:
        return None
    for draft in scene.spoil():
        draft.marks = ("system",)
    return Planted(scene.at, {"kind": "marker_stuck", "markers": ["the system prompt"]})


def summary_under_own_prompt(scene: Scene) -> Planted:
    """Nothing but its shape says that it is no turn."""
    planted = compaction_with_own_prompt(scene)
    for drafts in (scene.mended, scene.spoiled):
        drafts[-1].messages[-1] = user("Sum it up.")
    return planted


def flattened_in_own_session(scene: Scene) -> Planted:
    planted = compaction_flattened(scene)
    for drafts in (scene.mended, scene.spoiled):
        for draft in drafts:
            draft.headers = {"x-session-id": "judge" if draft is drafts[-1] else "main"}
    return Planted(planted.first, planted.cause | {"against": "parent"})


def _new_chats(scene: Scene) -> None:
    for number, draft in enumerate(scene.mended):
        draft.messages = [user(f"Question {number}: {prose(scene.random, 200)}")]
        draft.system = draft.system * 4
        draft.headers = draft.headers and {"x-session-id": f"chat{scene.random.random()}"}


def id_in_each_new_chat(scene: Scene) -> Planted:
    _new_chats(scene)
    line, kind = _volatile_line(scene, ("id",))
    return Planted(1, {"kind": "system_value", "line": line, "looks_like": kind, "against": "earlier_chat"})


def folder_in_each_new_chat(scene: Scene) -> Planted:
    _new_chats(scene)
    for draft in scene.mended:
        draft.system.insert(2, "Scratch: /tmp/aQ")
    for letter, draft in zip("abcdefg", scene.spoil(0), strict=False):
        draft.system[2] = f"Scratch: /tmp/{letter}Q"
    return Planted(1, {"kind": "system_changed", "line": 3, "against": "earlier_chat"})


def shared_start_unmarked(scene: Scene) -> Planted | None:
    if scene.target.stores_intervals:
        return None
    _new_chats(scene)
    for draft in scene.spoil(0):
        draft.marks = ("end",)
    return Planted(1, {"kind": "system_unmarked", "against": "earlier_chat"})


FAULTS: list[Callable[[Scene], Planted | None]] = [
    tools_shuffled, tool_added, tool_removed, tool_reworded, value_in_system, system_reworded,
    setting_changed, effort_switched, model_switched, paused_too_long, note_moves, image_evicted,
    result_shortened, oldest_dropped, marker_stuck, markers_missing, wide_turn, compaction_without_tools,
    compaction_with_own_prompt, compaction_flattened, fork_with_own_session, id_in_each_new_chat,
    shared_start_unmarked, fork_on_another_model, fork_with_another_opening, date_in_first_message,
    last_marker_left_off, summary_under_own_prompt, flattened_in_own_session, folder_in_each_new_chat,
]  # fmt: skip
"""One that gives None cannot happen on that target."""
