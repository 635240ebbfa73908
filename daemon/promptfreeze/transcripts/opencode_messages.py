"""OpenCode's messages as requests. Its versions keep them in files or in tables, and copy them onward."""

from collections.abc import Iterable
from typing import NamedTuple

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import COMPACTED, LoggedRequest, LoggedSession
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.causes import Cause

from .opencode_ttl import LongTtls
from .reader import (
    MISSHAPEN,
    Reading,
    Record,
    decoded,
    label,
    may_be_running,
    name,
    project_folder,
    request_id,
    seconds,
)
from .rules import RuleFiles

_RULE_NAMES = ("AGENTS.md", "CLAUDE.md")
_SESSIONS_KEPT = 200
_SHORT_TTL_SECONDS = 300
_OWN_PROMPT = Cause(kind="own_prompt")


class MessageRow(NamedTuple):
    id: str
    data: str | bytes
    kind: str | None
    """Only version 2 has it."""
    session: str
    parent: str | None
    directory: object
    session_began: int


class MessageReader:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._rules = reading, RuleFiles(_RULE_NAMES)
        self._last_turns: dict[str, Record] = reading.state.setdefault("last_turns", {})
        self._long_ttls = LongTtls(reading.environment)
        self.unfinished: list[str] = []

    def sessions(self, rows: Iterable[MessageRow]) -> list[LoggedSession]:
        sessions: dict[str, LoggedSession] = {}
        has_rules = True
        for row in rows:
            try:
                key, folder = short_hash(row.session), project_folder(row.directory, self._reading.path)
                if request := self._request(row, decoded(row.data), key, folder):
                    blank = LoggedSession(key, folder, [], short_hash(row.parent) if row.parent else None)
                    sessions.setdefault(key, blank).requests.append(request)
                    has_rules = row.kind is None
            except MISSHAPEN:
                self._reading.skipped["unreadable"] += 1
        for key in list(self._last_turns)[:-_SESSIONS_KEPT]:
            del self._last_turns[key]
        return [self._with_rules(session) if has_rules else session for session in sessions.values()]

    def _with_rules(self, session: LoggedSession) -> LoggedSession:
        """Version 1 reads its rules anew for each request."""
        started_at = session.requests[-1].started_at
        if session.parent or not may_be_running(started_at):
            return session
        return session._replace(files=self._rules.as_of(session.folder, started_at))

    def _request(self, row: MessageRow, message: Record, key: str, folder: str) -> LoggedRequest | None:
        is_compaction = row.kind == "compaction" or message.get("summary") is True
        if is_compaction and key in self._last_turns:
            self._last_turns[key]["compacted"] = True
        if not is_compaction and (row.kind or message["role"]) != "assistant":
            return None
        times = message["time"]
        started_at = seconds(times["created"])
        has_ended = message.get("status") != "running" if row.kind == "compaction" else times.get("completed")
        if not has_ended and may_be_running(started_at):
            self.unfinished.append(name(row.id))
            return None
        counts, error = _counts(message.get("tokens"), row.kind is None), message.get("error") or {}
        is_aborted = error.get("name") == "MessageAbortedError" or error.get("type") == "aborted"
        if not counts and (not is_aborted or row.kind == "compaction"):
            return None
        model = message["model"] if row.kind else message | {"id": message["modelID"]}
        provider, model_id = label(model["providerID"]), label(model["id"])
        if counts and self._has_long_ttl(
            key, self._long_ttls.since(folder, provider, model_id), started_at, counts
        ):
            counts["cache_creation"] = {"ephemeral_1h_input_tokens": counts["cache_creation_input_tokens"]}
        request = LoggedRequest(
            # A fork's copy has a new id, and version 2's copy a new end and no total.
            request_id(started_at, f"{times['created']} {counts and _fingerprint(message['tokens'])}"),
            started_at,
            provider,
            model_id,
            read_usage(counts) if counts else None,
            purpose="compaction" if is_compaction else "turn",
            outcome="stopped" if is_aborted else "completed",
            settings={"effort": label(model.get("variant") or "default")},
            hints=(_OWN_PROMPT,) if is_compaction else (),
            subscription=provider.startswith("github-copilot"),
        )
        if counts and not is_compaction:
            mode = label(message.get("agent") or message.get("mode") or "default")
            request = self._after_last_turn(request, key, mode, None if row.kind else folder)
            self._last_turns[key] |= {"long": "cache_creation" in counts, "size": _cached(counts)}
        return request if times["created"] >= row.session_began else None

    def _has_long_ttl(self, key: str, since: float | None, at: float, counts: Record) -> bool:
        """The config may have had the setting before it was last saved. A hit after a pause shows that."""
        if since is None or at >= since:
            return since is not None
        last, read = self._last_turns.get(key, {}), counts["cache_read_input_tokens"]
        has_outlasted = read and read == last.get("size") and at - last["at"] > _SHORT_TTL_SECONDS
        return bool(last.get("long") or has_outlasted)

    def _after_last_turn(
        self, request: LoggedRequest, key: str, mode: str, rules_folder: str | None
    ) -> LoggedRequest:
        last = self._last_turns.pop(key, None)
        self._last_turns[key] = {"id": request.id, "at": request.started_at, "mode": mode}
        if last is None:
            return request
        hints = self._rules.changes(rules_folder, last["at"], request.started_at) if rules_folder else ()
        if mode != last["mode"]:
            hints = (Cause(kind="setting_changed", setting="agent", before=last["mode"], after=mode), *hints)
        return request._replace(previous=last["id"], hints=(COMPACTED,) if last.get("compacted") else hints)


def _cached(counts: Record) -> int:
    return int((counts["cache_read_input_tokens"] or 0) + (counts["cache_creation_input_tokens"] or 0))


def _fingerprint(tokens: Record) -> tuple[object, ...]:
    return tokens["input"], tokens["output"], sorted((tokens.get("cache") or {}).items())


def _counts(tokens: Record | None, is_version_1: bool) -> Record | None:
    if not tokens:
        return None
    cache = tokens.get("cache") or {}
    read, written = cache.get("read"), cache.get("write")
    if not (prompt := tokens["input"] + (read or 0) + (written or 0)):
        return None
    output, reasoning = tokens["output"], tokens.get("reasoning", 0)
    # Older releases left the reasoning in the output. Their total shows it, and the oldest have no total.
    if is_version_1 and reasoning <= output and tokens.get("total") in (None, prompt + output):
        reasoning = 0
    return {
        "input_tokens": tokens["input"],
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output + reasoning,
    }
