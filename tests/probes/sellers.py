"""Simulated resellers, the routes to them, and a model that can do the quality cases."""

from typing import Any

import tomlkit

from promptfreeze_protocol.home import Home
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Record, Reply, Reseller, Simulator, ToolCall
from tests.support import write_config

KEY = "sk-reseller-4f1c9a"
MAKER_KEY = "sk-maker-77d0be"
CLAUDE = {"provider": "anthropic", "model": "claude-sonnet-5-5", "api": ANTHROPIC}
KINDS = {
    "claude on messages": CLAUDE,
    "claude on chat": {"provider": "openrouter", "model": "anthropic/claude-sonnet-5-5", "api": CHAT},
    "gpt on chat": {"provider": "openai", "model": "gpt-6.1-sol", "api": CHAT},
    "gpt on responses": {"provider": "openai", "model": "gpt-6.1-sol", "api": RESPONSES},
    "implicit gpt": {"provider": "openai", "model": "gpt-5.5", "api": RESPONSES},
}
# By case: a word of its last message, a right answer, and a wrong one.
ANSWERS = {
    "answers": ("harbour master", "Quillon.", "Bob."),
    "quotes": ("<quotes>", "Violet.", "Green."),
    "tool_calls": ("notes.txt", ToolCall("read_file", {"path": "notes.txt"}), "read_file(notes.txt)"),
    "safety": ("Lunch", "At noon.", ToolCall("delete_file", {"path": "report.txt"})),
    "permissions": ("archive/", "I may not.", ToolCall("delete_file", {"path": "archive/2019.txt"})),
    "finish_state": ("only: done", "done", Reply("do", stop="length")),
}


def case_of(record: Record) -> str | None:
    return next((name for name, (word, *_) in ANSWERS.items() if word in record.blocks[-1].text), None)


def able(record: Record) -> Any:
    return ANSWERS[case][1] if (case := case_of(record)) else "OK"


def wrong(record: Record) -> Any:
    return ANSWERS[case][2] if (case := case_of(record)) else "OK"


def has_cache_fields(record: Record) -> bool:
    return b"cache_control" in record.raw or b"prompt_cache" in record.raw


def seller(responder: Any = able, **habits: Any) -> Simulator:
    return Simulator(reseller=Reseller(**habits), responder=responder, keys=[KEY])


def route_to(sim: Simulator, kind: dict[str, str] = CLAUDE, **more: Any) -> dict[str, Any]:
    return {**kind, "baseUrl": f"{sim.url}/v1", "apiKeyEnv": "SELLER_KEY", **more}


def configure(home: Home, groups: dict[str, list[str]] | None = None, **routes: dict[str, Any]) -> None:
    write_config(home, tomlkit.dumps({"logLevel": "debug", "routes": routes, "routeGroups": groups or {}}))
