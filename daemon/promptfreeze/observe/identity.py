"""Which agent sent a request, in which conversation, and what for."""

from collections.abc import Mapping

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.providers.compile.content import json_object
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.observed import Speaker
from promptfreeze_protocol.models.usage import Purpose

from .fingerprint import Fingerprint, strings

# By a word in the user agent.
_AGENTS = {
    "claude-cli": "Claude Code",
    "codex": "Codex",
    "opencode": "OpenCode",
}
_CODEX_KINDS: dict[str, Purpose] = {"compaction": "compaction", "prewarm": "side"}
# How agents that have no header for it open such a request. These are hints: a history that starts
# again is known for a compaction without them.
_INSTRUCTIONS: dict[str, Purpose] = {
    "create a detailed summary of the conversation": "compaction",
    "You are a context summarization agent": "compaction",
    "[SUGGESTION MODE:": "side",
    "<system-reminder>This is a side question": "side",
}
INSTRUCTION_WITHIN = 1_000


def read_speaker(headers: Mapping[str, str]) -> Speaker:
    """The names of `headers` are in lower case."""
    user_agent = headers.get("user-agent", "").lower()
    agent = next((name for word, name in _AGENTS.items() if word in user_agent), None)
    parent: str | None
    if session := headers.get("x-claude-code-session-id"):
        subagent = headers.get("x-claude-code-agent-id")
        conversation, parent = (f"{session} {subagent}", session) if subagent else (session, None)
    else:
        names = ("x-opencode-session-id", "thread-id", "x-session-id", "session-id", "x-session-affinity")
        conversation = next(filter(None, map(headers.get, names)), "")
        parent = headers.get("x-parent-session-id") or headers.get("x-codex-parent-thread-id")
    return Speaker(
        agent=agent,
        conversation=short_hash(conversation) if conversation else None,
        parent=short_hash(parent) if parent else None,
        subscription="chatgpt-account-id" in headers or "sk-ant-oat" in headers.get("authorization", ""),
    )


def read_purpose(headers: Mapping[str, str], speaker: Speaker, prompt: Fingerprint) -> Purpose | None:
    if is_detached(headers):
        return "side"
    metadata = _codex_metadata(headers)
    if purpose := _CODEX_KINDS.get(str(metadata.get("request_kind"))):
        return purpose
    system = [] if prompt.outline.tool_count else strings(prompt.contents[1][1])
    openings = [text[:INSTRUCTION_WITHIN] for text in (*system, *_last_words(prompt))]
    for instruction, purpose in _INSTRUCTIONS.items():
        if any(instruction in text for text in openings):
            return purpose
    # The known agents offer tools in every turn.
    is_bare = speaker.agent is not None and not prompt.outline.tool_count
    return "side" if is_bare and len(prompt.outline.messages) <= 2 and not metadata else None


def is_detached(headers: Mapping[str, str]) -> bool:
    """Codex asks for a title in a thread of its own, which does not name the one that it is for."""
    return _codex_metadata(headers).get("thread_source") == "thread_title"


def _codex_metadata(headers: Mapping[str, str]) -> JsonObject:
    return json_object(headers.get("x-codex-turn-metadata", "")) or {}


def _last_words(prompt: Fingerprint) -> list[str]:
    """The text of the last user message, without its tool results."""
    for _, message in reversed(prompt.contents[-2:]):
        if isinstance(message, dict) and message.get("role") == "user":
            return list(strings([block for block in message.get("content", ()) if isinstance(block, str)]))
    return []
