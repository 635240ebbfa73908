"""Cline: one JSON document for each session and each subagent, written anew after every message."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import Environment, LoggedRequest, LoggedSession
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.usage import Usage

from .reader import (
    MISSHAPEN,
    REQUESTS_PER_BATCH,
    Reader,
    Reading,
    Record,
    decoded,
    folder_in,
    label,
    may_be_running,
    name,
    project_folder,
    request_id,
    seconds,
)
from .rules import RuleFiles

_ENDING = ".messages.json"
_LARGEST_DOCUMENT = 256 * 2**20
_RULE_NAMES = ("AGENTS.md", ".clinerules")


class ClineReader(Reader):
    agent = "Cline"

    def folders(self, environment: Environment) -> list[Path]:
        return [folder_in(environment, "CLINE_SESSION_DATA_DIR", data_folder(environment) / "sessions")]

    def transcript_of(self, path: str) -> str | None:
        return path if path.endswith(_ENDING) else None

    def began_at(self, path: str, status: os.stat_result) -> float:
        with suppress(OSError, *MISSHAPEN):
            return seconds(_facts(Path(path))["started_at"])
        return status.st_mtime

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        path = reading.path
        reading.skipped.clear()
        try:
            messages: list[Record] = list(document(path)["messages"])
        except MISSHAPEN:
            reading.skipped["cut off"] += 1
            return
        facts: Record = {}
        with suppress(OSError, *MISSHAPEN):
            facts = _facts(path)
        folder = project_folder(facts.get("cwd"), path)
        requests = []
        for before, message in zip([{}, *messages], messages, strict=False):
            try:
                if request := _request(before, message, facts, reading):
                    requests.append(request)
            except MISSHAPEN:
                reading.skipped["unreadable"] += 1
        own, main = (short_hash(os.fsencode(path.parent.name + each)) for each in (path.name, ""))
        key, parent = (main, None) if path.name == path.parent.name + _ENDING else (own, main)
        yield from in_batches(LoggedSession(key, folder, requests, parent), reading)


def data_folder(environment: Environment) -> Path:
    top = folder_in(environment, "CLINE_DIR", Path(environment.home, ".cline"))
    return folder_in(environment, "CLINE_DATA_DIR", top / "data")


def in_batches(session: LoggedSession, reading: Reading) -> Iterator[list[LoggedSession]]:
    """What is new of a whole session."""
    rules, folder = RuleFiles(_RULE_NAMES), session.folder
    requests = session.requests[:1] + [
        now._replace(
            previous=last.id, hints=now.hints or rules.changes(folder, last.started_at, now.started_at)
        )
        for last, now in pairwise(session.requests)
    ]
    if not (new := [each for each in requests if each.started_at >= reading.state.get("at", 0)]):
        return
    latest = reading.state["at"] = new[-1].started_at
    if not session.parent and may_be_running(latest):
        # The transcript does not say when Cline last read its rules, so the latest time is assumed.
        session = session._replace(files=rules.as_of(folder, latest))
    yield from ([part] for part in session._replace(requests=new).in_parts(REQUESTS_PER_BATCH))


def logged(
    own_id: str, at: float, provider: str, model: str, usage: Usage, reading: Reading
) -> LoggedRequest | None:
    if provider == "claude-code":
        # Cline ran that program, whose own transcript has the request.
        reading.skipped["left to Claude Code's own transcript"] += 1
        return None
    seller = "openai" if provider in ("openai-native", "openai-codex") else label(provider)
    return LoggedRequest(own_id, at, seller, label(model), usage, subscription=provider == "openai-codex")


def _facts(path: Path) -> Record:
    return dict(document(path.with_name(f"{path.parent.name}.json")))


def document(path: Path) -> Any:
    if path.stat().st_size > _LARGEST_DOCUMENT:
        raise OSError(errno.EFBIG, f"it is over {_LARGEST_DOCUMENT >> 20} MB")
    return decoded(path.read_bytes())


def _request(before: Record, message: Record, facts: Record, reading: Reading) -> LoggedRequest | None:
    if message["role"] != "assistant" or not (metrics := message.get("metrics")):
        return None
    model = message.get("modelInfo") or {}
    if model.get("provider") == "unknown" or "ts" not in message:
        # A task of an older version was resumed, and these are the sums of what its folder holds.
        reading.skipped["with only a sum of several requests"] += 1
        return None
    ended_at = seconds(message["ts"])
    prompt, read, written = (
        metrics["inputTokens"],
        metrics.get("cacheReadTokens"),
        metrics.get("cacheWriteTokens"),
    )
    if (cached := (read or 0) + (written or 0)) > prompt:
        # Anthropic's own count leaves them out.
        prompt += cached
    if not prompt:
        return None
    details = {"cached_tokens": read, "cache_write_tokens": written}
    raw = {"input_tokens": prompt, "input_tokens_details": details, "output_tokens": metrics["outputTokens"]}
    started_at = ended_at
    with suppress(*MISSHAPEN):
        started_at = min(ended_at, seconds(before["ts"]))
    return logged(
        request_id(ended_at, f"{name(message['id'])} {message['ts']} {prompt}"),
        started_at,
        model.get("provider") or facts["provider"],
        model.get("id") or facts["model"],
        read_usage(raw),
        reading,
    )
