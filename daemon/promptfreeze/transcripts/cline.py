"""Cline: one JSON document for each session and each subagent, written anew after every message."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import Environment, LoggedRequest, LoggedSession
from promptfreeze.providers.decode.usage import read_usage

from .reader import (
    MISSHAPEN,
    REQUESTS_PER_BATCH,
    Reader,
    Reading,
    Record,
    decoded,
    folder_in,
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
        top = folder_in(environment, "CLINE_DIR", Path(environment.home, ".cline"))
        data = folder_in(environment, "CLINE_DATA_DIR", top / "data")
        return [folder_in(environment, "CLINE_SESSION_DATA_DIR", data / "sessions")]

    def transcript_of(self, path: str) -> str | None:
        return path if path.endswith(_ENDING) else None

    def began_at(self, path: str, status: os.stat_result) -> float:
        with suppress(OSError, *MISSHAPEN):
            return seconds(_facts(Path(path))["started_at"])
        return status.st_mtime

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        path, state, rules = reading.path, reading.state, RuleFiles(_RULE_NAMES)
        reading.skipped.clear()
        try:
            messages: list[Record] = list(_document(path)["messages"])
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
                if request := _request(before, message, facts):
                    requests.append(request)
            except MISSHAPEN:
                reading.skipped["unreadable"] += 1
        requests[1:] = [
            now._replace(previous=last.id, hints=rules.changes(folder, last.started_at, now.started_at))
            for last, now in pairwise(requests)
        ]
        new = [request for request in requests if request.started_at >= state.get("at", 0)]
        if not new:
            return
        state["at"] = new[-1].started_at
        own, main = (short_hash(os.fsencode(path.parent.name + each)) for each in (path.name, ""))
        is_subagent = path.name != path.parent.name + _ENDING
        session = LoggedSession(own if is_subagent else main, folder, [], main if is_subagent else None)
        if not is_subagent and may_be_running(new[-1].started_at):
            # The transcript does not say when Cline last read its rules, so the latest time is assumed.
            session = session._replace(files=rules.as_of(folder, new[-1].started_at))
        for start in range(0, len(new), REQUESTS_PER_BATCH):
            yield [session._replace(requests=new[start : start + REQUESTS_PER_BATCH])]


def _facts(path: Path) -> Record:
    return dict(_document(path.with_name(f"{path.parent.name}.json")))


def _document(path: Path) -> Record:
    if path.stat().st_size > _LARGEST_DOCUMENT:
        raise OSError(errno.EFBIG, f"it is over {_LARGEST_DOCUMENT >> 20} MB")
    document: Record = decoded(path.read_bytes())
    return document


def _request(before: Record, message: Record, facts: Record) -> LoggedRequest | None:
    if message["role"] != "assistant" or not (metrics := message.get("metrics")):
        return None
    model, ended_at = message.get("modelInfo") or {}, seconds(message["ts"])
    prompt, read, written = (
        metrics["inputTokens"],
        metrics.get("cacheReadTokens"),
        metrics.get("cacheWriteTokens"),
    )
    if (cached := (read or 0) + (written or 0)) > prompt:
        # Anthropic's own count leaves them out.
        prompt += cached
    details = {"cached_tokens": read, "cache_write_tokens": written}
    raw = {"input_tokens": prompt, "input_tokens_details": details, "output_tokens": metrics["outputTokens"]}
    started_at = ended_at
    with suppress(*MISSHAPEN):
        started_at = min(ended_at, seconds(before["ts"]))
    return LoggedRequest(
        request_id(ended_at, f"{name(message['id'])} {message['ts']} {prompt}"),
        started_at,
        name(model.get("provider") or facts["provider"]),
        name(model.get("id") or facts["model"]),
        read_usage(raw),
    )
