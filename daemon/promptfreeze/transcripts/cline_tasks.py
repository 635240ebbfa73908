"""Cline's editor extension before version 4: a folder for each task, with the messages that it showed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import COMPACTED, Environment, LoggedSession
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.usage import Usage

from .cline import data_folder, document, in_batches, logged
from .reader import (
    MISSHAPEN,
    Reader,
    Reading,
    Record,
    decoded,
    folder_in,
    project_folder,
    request_id,
    seconds,
)

_EDITORS = ("Code", "Code - Insiders", "Code - OSS", "VSCodium", "Cursor", "Windsurf")
_SERVERS = ("vscode-server", "vscode-server-insiders", "vscodium-server", "cursor-server", "windsurf-server")
_TASKS = "User/globalStorage/saoudrizwan.claude-dev/tasks"
_FOLDER = re.compile(r"^# Current Working Directory \((.+)\) Files$", re.MULTILINE)
# For these providers `tokensIn` is the whole prompt. For the others it is what was neither read nor written.
_WHOLE_PROMPT = {
    *("doubao", "fireworks", "hicap", "litellm", "lmstudio", "oca", "openai", "openai-codex", "qwen"),
    *("requesty", "xai", "zai"),
}
# Their `cost` is the provider's bill, and not Cline's own sum.
_BILLED = ("openrouter", "cline")
_PROVIDERS = {"openai": "openai-compatible"}


class ClineTasksReader(Reader):
    agent = "Cline"

    def folders(self, environment: Environment) -> list[Path]:
        home = Path(environment.home)
        config = folder_in(environment, "XDG_CONFIG_HOME", home / ".config")
        tops = (config, home / "Library/Application Support", home / "AppData/Roaming")
        editors = [top / each for top in tops for each in _EDITORS] + [home / f".{s}/data" for s in _SERVERS]
        return list(
            filter(os.path.isdir, [data_folder(environment) / "tasks", *(each / _TASKS for each in editors)])
        )

    def transcript_of(self, path: str) -> str | None:
        return path if os.path.basename(path) == "ui_messages.json" else None

    def read(self, reading: Reading) -> Iterator[list[LoggedSession]]:
        task = reading.path.parent
        reading.skipped.clear()
        try:
            messages = list(document(reading.path))
        except MISSHAPEN:
            reading.skipped["cut off"] += 1
            return
        calls = _calls(messages, reading)
        # Cline wrote zeros where it did not ask a provider for the cache's counts.
        has_counts = any(each.get("cacheReads") or each.get("cacheWrites") for _, each in calls)
        requests, switches = [], _model_switches(task)
        dropped: object = None
        for message, call in calls:
            try:
                provider, model = _model(message, switches)
                at, usage = seconds(message["ts"]), _usage(call, provider, has_counts)
                own_id = request_id(at, f"{task.name!a} {message['ts']}")
                if request := logged(own_id, at, _PROVIDERS.get(provider, provider), model, usage, reading):
                    before, dropped = dropped, message.get("conversationHistoryDeletedRange")
                    requests.append(
                        request._replace(
                            outcome="stopped" if call.get("cancelReason") else "completed",
                            hints=(COMPACTED,) if dropped != before else (),
                        )
                    )
            except MISSHAPEN:
                reading.skipped["unreadable"] += 1
        # Version 4 resumes a task as a session with the task's id, so the two share a key.
        key = short_hash(os.fsencode(task.name))
        yield from in_batches(LoggedSession(key, _project(task, calls), requests), reading)


def _project(task: Path, calls: list[tuple[Record, Record]]) -> str:
    folder = None
    with suppress(OSError, *MISSHAPEN):
        index = task.parents[1] / "state/taskHistory.json"
        folder = _folders_in(index, index.stat().st_mtime_ns).get(task.name)
    named = (found[1] for _, call in calls if (found := _FOLDER.search(str(call.get("request")))))
    return project_folder(folder or next(named, None), task)


def _calls(messages: list[Record], reading: Reading) -> list[tuple[Record, Record]]:
    """Each request that has its counts, with the message that shows it."""
    calls = []
    for message in messages:
        try:
            if (kind := message.get("say")) in ("deleted_api_reqs", "subagent_usage"):
                reading.skipped["with only a sum of several requests"] += 1
            elif kind == "api_req_started":
                calls.append((message, dict(decoded(message["text"]))))
            elif kind == "api_req_finished":
                calls[-1][1].update(decoded(message["text"]))
        except MISSHAPEN:
            reading.skipped["unreadable"] += 1
    counts = ("tokensIn", "cacheReads", "cacheWrites")
    return [(message, call) for message, call in calls if any(map(call.get, counts))]


def _usage(call: Record, provider: str, has_counts: bool) -> Usage:
    prompt, read, written = call["tokensIn"], call.get("cacheReads") or 0, call.get("cacheWrites") or 0
    if provider not in _WHOLE_PROMPT or read + written > prompt:
        prompt += read + written
    raw = {"input_tokens": prompt, "output_tokens": call.get("tokensOut")}
    if is_counted := has_counts or provider == "anthropic":
        raw["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
    usage, cost = read_usage(raw), float(call.get("cost") or 0)
    takes_cost = 0 < cost < 1e6 and (provider in (*_BILLED, "unknown") or not is_counted)
    return usage.model_copy(update={"reported_cost": cost}) if takes_cost else usage


def _model(message: Record, switches: list[Record]) -> tuple[str, str]:
    if info := message.get("modelInfo"):
        return info["providerId"], info["modelId"]
    last = next((each for each in reversed(switches) if each["ts"] <= message["ts"]), None)
    last = last or next(iter(switches), None)
    return (last["model_provider_id"], last["model_id"]) if last else ("unknown", "unknown")


def _model_switches(task: Path) -> list[Record]:
    with suppress(OSError, *MISSHAPEN):
        return list(document(task / "task_metadata.json")["model_usage"])
    return []


@lru_cache(maxsize=1)
def _folders_in(index: Path, saved_at: int) -> dict[str, object]:
    return {each["id"]: each.get("cwdOnTaskInitialization") for each in document(index)}
