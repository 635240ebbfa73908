"""Codex: one rollout file for each thread."""

import os
import re
from contextlib import suppress
from pathlib import Path

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import COMPACTED, Environment, LoggedRequest, LoggedSession
from promptfreeze.providers.decode.usage import read_usage

from .changes import tools_changed
from .lines import LineParser, LineReader
from .reader import (
    MISSHAPEN,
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
from .rules import rules_within

_HEAD = re.compile(
    rb'\{"timestamp":"([^"]++)",(?:"ordinal":\d++,)?"type":"(\w++)","payload":\{(?:"type":"(\w++)")?'
)
_READ = {b"session_meta", b"turn_context", b"token_usage_record", b"world_state", b"compacted"}
_READ_EVENTS = {b"token_count", b"thread_settings_applied"}
_IDLE = {b"event_msg", b"inter_agent_communication_metadata", b"inter_agent_communication"}
_MOST_TOOLS = 20


class _Parser(LineParser):
    def take(self, line: bytes, offset: int) -> None:
        record = None
        if found := _HEAD.match(line):
            time, kind, part = found.groups()
        else:
            record = decoded(line)
            time, kind = record["timestamp"].encode(), record["type"].encode()
            part = record["payload"].get("type", "").encode()
        if kind == b"response_item" or part == b"task_started":
            self._note_item(time, part or b"", line)
        elif part == b"token_count" and self.state.get("has_records") and b'"plan_type":null' in line:
            self.state["login"] = False
        elif kind in _READ or part in _READ_EVENTS:
            self._read(part if kind == b"event_msg" else kind, record or decoded(line), offset)
        elif kind not in _IDLE:
            self.reading.skipped["of an unknown kind"] += 1

    def session(self, requests: list[LoggedRequest], *, is_last: bool) -> LoggedSession | None:
        state = self.state
        if not requests:
            return None
        if "key" not in state:
            self._read_meta({"id": short_hash(os.fsencode(self.reading.path.name.partition(".")[0]))})
        session = LoggedSession(state["key"], state["folder"], requests, state["parent"])
        if (
            is_last
            and not state["parent"]
            and "rules_at" in state
            and may_be_running(requests[-1].started_at)
        ):
            with suppress(*MISSHAPEN):
                record = self.record_at(state["rules_at"])
                text = (record["payload"]["state"]["agents_md"] or {}).get("text") or ""
                return session._replace(
                    files=rules_within(state["folder"], text, seconds(record["timestamp"]))
                )
        return session

    def _note_item(self, time: bytes, part: bytes, line: bytes) -> None:
        """A usage record has the time of the answer's end. The request began after its last input."""
        is_input = part.endswith(b"_output") or part in (
            b"task_started",
            b"agent_message",
            b"additional_tools",
        )
        if part == b"message":
            is_input = line.find(b'"assistant"', 0, 300) < 0
        if part == b"task_started" or (is_input and not self.state.get("answering")):
            self.state.update(asked_at=name(time.decode()), answering=False)
        elif not is_input:
            self.state["answering"] = True

    def _read(self, kind: bytes, record: Record, offset: int) -> None:
        state, payload = self.state, record["payload"]
        if kind == b"token_usage_record":
            model = payload.get("model") or state["model"]
            response = name(payload["response_id"])
            self._add(
                request_id(seconds(record["timestamp"]), response),
                short_hash(response),
                model,
                payload["usage"],
                record,
            )
            state["has_records"] = True
        elif kind == b"token_count":
            self._read_count(payload, record)
        elif kind == b"turn_context":
            state["model"] = label(payload["model"])
            state["effort"] = name(payload.get("effort") or "default")
        elif kind == b"thread_settings_applied":
            tier = payload["thread_settings"].get("service_tier")
            state["tier"] = tier and name(tier)
        elif kind == b"world_state":
            self._read_world(payload, offset)
        elif kind == b"session_meta":
            self._read_meta(payload)
        else:
            self._read_compaction(payload)

    def _read_meta(self, meta: Record) -> None:
        """A fork or a subagent has copies of its ancestors' after its own."""
        lineage = name(meta.get("forked_from_id") or meta["id"])
        if "key" not in self.state:
            parent = meta.get("parent_thread_id")
            with suppress(*MISSHAPEN):
                parent = parent or meta["source"]["subagent"]["thread_spawn"]["parent_thread_id"]
            self.state.update(
                key=short_hash(name(meta["id"])),
                parent=short_hash(name(parent)) if parent else None,
                folder=project_folder(meta.get("cwd"), self.reading.path),
                provider=label(meta.get("model_provider") or "openai"),
                inherits_totals="history_base" in meta,
            )
        self.state["lineage"] = lineage

    def _read_count(self, count: Record, record: Record) -> None:
        """Old versions have only these. They are repeated, and a fork replays its parent's."""
        state, limits, info = self.state, count.get("rate_limits") or {}, count.get("info")
        state["login"] = bool(limits.get("plan_type") or limits.get("primary"))
        if state["login"] and self.requests:
            self.requests[-1] = self.requests[-1]._replace(subscription=True)
        if not info or state.get("has_records"):
            return
        usage, total = info["last_token_usage"], info["total_token_usage"]
        sums = [int(total["input_tokens"]), int(total["output_tokens"])]
        is_inherited = state.get("inherits_totals") and not state.get("answering")
        if sums != state.get("sums") and usage["input_tokens"] and not is_inherited:
            # A replay has the time of the fork.
            own_id = short_hash(f"{state['lineage']} {sums} {usage.get('cached_input_tokens')}")
            self._add(own_id, None, state.get("model", "unknown"), usage, record)
        state["sums"] = sums

    def _read_world(self, payload: Record, offset: int) -> None:
        state, world = self.state, payload["state"]
        if "agents_md" in world:
            state["rules_at"] = offset
        if not payload.get("full"):
            tools = (world.get("tools") or {}) | (world.get("top_level_tools") or {})
            for tool, value in list(tools.items())[:_MOST_TOOLS]:
                state.setdefault("removed" if value is None else "added", []).append(label(tool))

    def _read_compaction(self, payload: Record) -> None:
        self.state["compacted"] = True
        response = payload.get("compaction_response_id")
        if response and self.requests and (last := self.requests[-1]).response == short_hash(name(response)):
            self.requests[-1] = last._replace(purpose="compaction")
            self.state["previous"] = last.previous

    def _add(self, own_id: str, response: str | None, model: str, counts: Record, record: Record) -> None:
        state, ended_at = self.state, seconds(record["timestamp"])
        details = {
            "cached_tokens": counts.get("cached_input_tokens"),
            "cache_write_tokens": counts.get("cache_write_input_tokens"),
        }
        raw = {"input_tokens": counts["input_tokens"], "input_tokens_details": details}
        usage = read_usage(
            raw | {"output_tokens": counts["output_tokens"], "service_tier": state.get("tier")}
        )
        tools = tools_changed(state.pop("added", []), state.pop("removed", []))
        self.requests.append(
            LoggedRequest(
                own_id,
                min(ended_at, seconds(state.pop("asked_at", record["timestamp"]))),
                state.get("provider", "openai"),
                label(model),
                usage,
                response,
                previous=state.get("previous"),
                settings={
                    "effort": state.get("effort", "default"),
                    "service_tier": state.get("tier") or "default",
                },
                hints=(COMPACTED,) if state.get("compacted") else tools,
                subscription=state.get("login", False),
            )
        )
        state.update(previous=own_id, compacted=False, answering=False)


class CodexReader(LineReader):
    agent = "Codex"
    parser = _Parser

    def folders(self, environment: Environment) -> list[Path]:
        home = folder_in(environment, "CODEX_HOME", Path(environment.home, ".codex"))
        return [home / "sessions", home / "archived_sessions"]
