"""Claude Code: one file for each session and each subagent, and one beside them for compactions."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from promptfreeze.core.observed.matching import short_hash
from promptfreeze.core.transcripts import COMPACTED, Environment, LoggedRequest, LoggedSession
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.models.causes import Cause
from promptfreeze_protocol.models.usage import Diagnosis, Usage

from .changes import tools_changed
from .claude_requests import SentRequests
from .claude_side_calls import side_calls
from .lines import LineParser, LineReader, time_in
from .reader import (
    MISSHAPEN,
    Reading,
    Record,
    decoded,
    expanded,
    folder_in,
    label,
    may_be_running,
    name,
    project_folder,
    request_id,
    seconds,
)
from .rules import sent_rules

# A record's type, or its attachment's, where only plain fields come before it.
_KIND = re.compile(
    rb'\{(?:"\w++":(?:"[^"\\]*+"|\w++),)*?(?:"type":"([\w-]++)"|"attachment":\{"type":"(\w++)")'
)
_SHAPE_HASH = re.compile(rb'"shapeHash": ?"(\w{1,100})"')
_READ_TYPES = {b"assistant", b"api-request", b"api-request-route", b"system", b"cost-state", b"attachment"}
_IDLE_TYPES = {
    *(b"agent-color", b"agent-name", b"agent-setting", b"ai-title", b"api-request-blob", b"atis-latch"),
    *(b"attribution-snapshot", b"content-replacement", b"custom-title", b"file-history-snapshot"),
    *(b"last-prompt", b"mode", b"permission-mode", b"pr-link", b"progress", b"queue-operation", b"summary"),
    *(b"tag", b"tools-used", b"worktree-state"),
}
_LONGEST_ANSWER_SECONDS = 1800


class _Parser(LineParser):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._sent = SentRequests(self.state, self.record_at)
        self._name = reading.path.name.partition(".")[0]
        self._is_subagent = self._name.startswith("agent-")
        self._question = b""
        self._side_calls: list[LoggedRequest] | None = None
        self._total: Record | None = None

    def take(self, line: bytes, offset: int) -> None:
        record = None
        if found := _KIND.match(line, 0, 1000):
            kind, attached = found.groups()
        else:
            record = decoded(line)
            kind, attached = record["type"].encode(), None
        if kind in _READ_TYPES:
            record = record or decoded(line)
            if kind == b"attachment":
                attached = record["attachment"]["type"].encode()
            else:
                return self._read(kind, record)
        if kind == b"user":
            self._question = line
        elif attached == b"instructions":
            self.state.setdefault("rules", []).append(offset)
        elif attached == b"deferred_tools_delta":
            self.state["tools_at"] = offset
        elif kind == b"api-request-shape" and (found := _SHAPE_HASH.search(line)):
            self._sent.note_shape(found[1].decode(), offset)
        elif not attached and kind not in _IDLE_TYPES:
            self.reading.skipped["of an unknown kind"] += 1
        return None

    def session(self, requests: list[LoggedRequest], *, is_last: bool) -> LoggedSession | None:
        state = self.state
        if is_last:
            state["asked_at"] = self._asked_at()
        if "folder" not in state or not (requests or (is_last and self._total)):
            return None
        session = LoggedSession(state["key"], state["folder"], requests, state["parent"])
        if not is_last or self._is_subagent:
            return session
        if self._total:
            session = session._replace(has_ended=True, stated_cost=self._stated_cost(self._total))
        if may_be_running(state["answered_at"]):
            session = session._replace(files=sent_rules(state["folder"], self._rules()))
        return session

    def _read(self, kind: bytes, record: Record) -> None:
        if kind == b"assistant":
            self._read_answer(record)
        elif kind == b"api-request":
            self._sent.note_request(record)
        elif kind == b"api-request-route":
            self.state["login"] = record.get("credential") == "login"
            self.state["provider"] = "custom" if record.get("provider") == "customEndpoint" else "anthropic"
        elif kind == b"cost-state":
            self._add_side_calls(float("inf"), compacted=False)
            self._total = record
        elif record.get("subtype") == "compact_boundary":
            self._add_side_calls(seconds(record["timestamp"]), compacted=True)
            self.state.update(compacted=True, rules=[])

    def _read_answer(self, record: Record) -> None:
        state, message = self.state, record["message"]
        counts = message["usage"]
        # An error is written as an answer with no tokens, and so is a copy of a message that was compacted.
        if not (
            counts["input_tokens"]
            or counts.get("cache_read_input_tokens")
            or counts.get("cache_creation_input_tokens")
        ):
            return
        key = name(message.get("id") or record.get("requestId") or record["uuid"])
        output = int(counts.get("output_tokens") or 0)
        if key == state.get("answer_key"):
            # Each block of an answer has a line, and in some versions the output grows from one to the next.
            if output > state["output"]:
                self._grow(state["answer"], record, read_usage(counts))
                state["output"] = output
            return
        answered_at, usage, model = seconds(record["timestamp"]), read_usage(counts), label(message["model"])
        own_id = request_id(answered_at, key)
        if "folder" not in state:
            self._identify(record)
        if self._is_inherited(record):
            state.update(previous=own_id, compacted=False, answer=own_id, answer_key=key, output=sys.maxsize)
            return
        if record.get("isSidechain") and not self._is_subagent:
            # Old versions mix the requests of several subagents into the main file.
            request = self._request(own_id, answered_at, model, usage, record)._replace(purpose="side")
        elif answered_at < state["answered_at"] and not self._sent.is_awaited(record.get("requestRef")):
            # A copy of an earlier answer is not the turn that the next one follows.
            self.requests.append(self._request(own_id, answered_at, model, usage, record))
            return
        else:
            request = self._turn(own_id, answered_at, model, usage, record)
        self.requests.append(request)
        state.update(answer=own_id, answer_key=key, output=output, answered_at=answered_at)
        self._total = None

    def _turn(self, own_id: str, at: float, model: str, usage: Usage, record: Record) -> LoggedRequest:
        state = self.state
        if sent := self._sent.answer(record.get("requestRef")):
            at, settings, hints = sent
        else:
            asked_at = self._asked_at() or at
            if max(state["answered_at"], at - _LONGEST_ANSWER_SECONDS) <= asked_at < at:
                at = asked_at
            settings = {"effort": name(record["effort"])} if record.get("effort") else {}
            hints = self._new_tools()
        self._add_side_calls(at, compacted=False)
        if state.get("compacted"):
            hints = (COMPACTED,)
        request = self._request(own_id, at, model, usage, record, state.get("previous"), settings, hints)
        state.update(previous=own_id, compacted=False, tools_at=None)
        return request

    def _request(
        self,
        own_id: str,
        at: float,
        model: str,
        usage: Usage,
        record: Record,
        previous: str | None = None,
        settings: dict[str, str] | None = None,
        hints: tuple[Cause, ...] = (),
    ) -> LoggedRequest:
        message = record["message"]
        return LoggedRequest(
            *(own_id, at, self._provider(model), model, usage),
            response=short_hash(message["id"]) if message.get("id") else None,
            outcome="stopped" if record.get("isAbortedMidStream") else "completed",
            previous=previous,
            settings=settings,
            hints=hints,
            subscription=self.state.get("login", False),
            diagnosis=_diagnosis(message),
        )

    def _provider(self, model: str) -> str:
        """Old versions do not say where a request went, but Anthropic serves only its own models."""
        return str(self.state.get("provider") or ("anthropic" if "claude" in model else "custom"))

    def _grow(self, own_id: str, record: Record, usage: Usage) -> None:
        if self.requests and self.requests[-1].id == own_id:
            self.requests[-1] = self.requests[-1]._replace(usage=usage)
        else:
            at, model = seconds(record["timestamp"]), label(record["message"]["model"])
            self.requests.append(self._request(own_id, at, model, usage, record))

    def _identify(self, record: Record) -> None:
        key, parent = self._name, None
        if self._is_subagent:
            session = name(record["sessionId"])
            key, parent = f"{session} {self._name.removeprefix('agent-')}", short_hash(session)
        folder = Path(project_folder(record.get("cwd"), self.reading.path))
        # `cwd` follows the agent's shell. The transcript's own folder is named after where it started.
        for each in (folder, *folder.parents):
            if re.sub(r"[^A-Za-z0-9]", "-", str(each)) == self.reading.path.parent.name:
                folder = each
                break
        key = short_hash(key.encode(errors="replace"))
        self.state.update(key=key, parent=parent, folder=str(folder), answered_at=0)

    def _is_inherited(self, record: Record) -> bool:
        """A fork's copy stands in for the request only where the original has been cleaned up."""
        origin = record.get("requestSessionId")
        if not origin or origin == record.get("sessionId"):
            return False
        self.state["is_fork"] = True
        return self.reading.path.with_name(f"{name(origin)}.jsonl").exists()

    def _asked_at(self) -> float | None:
        return time_in(self._question) if self._question else self.state.get("asked_at")

    def _new_tools(self) -> tuple[Cause, ...]:
        if self.state.get("tools_at") is not None and self.state.get("previous"):
            with suppress(*MISSHAPEN):
                delta = self.record_at(self.state["tools_at"])["attachment"]
                return tools_changed(delta["addedNames"], delta["removedNames"])
        return ()

    def _rules(self) -> dict[str, tuple[str, float]]:
        texts: dict[str, tuple[str, float]] = {}
        for offset in self.state.get("rules", ()):
            with suppress(*MISSHAPEN):
                record = self.record_at(offset)
                read_at, files = seconds(record["timestamp"]), record["attachment"]["files"]
                texts |= {os.fspath(each["path"]): (each["content"].strip(), read_at) for each in files}
        return texts

    def _stated_cost(self, total: Record) -> float | None:
        """A fork's total includes its parent's."""
        cost = total.get("totalCostUSD")
        is_own = not self.state.get("is_fork") and not total.get("hasUnknownModelCost")
        return float(cost) if is_own and isinstance(cost, int | float) and 0 <= cost < 1e9 else None

    def _add_side_calls(self, before: float, *, compacted: bool) -> None:
        """Only the main file tells that a compaction was of this conversation, and not of a subagent's."""
        if self._side_calls is None:
            calls = self.reading.path.with_name(self._name) / "subagents/model-calls/calls.jsonl.record"
            done = self.state.get("side_calls", 0)
            self._side_calls = [] if self._is_subagent else side_calls(str(calls))[done:]
        while self._side_calls and self._side_calls[0].started_at <= before and "folder" in self.state:
            call = self._side_calls.pop(0)
            self.requests.append(
                call._replace(
                    provider=self._provider(call.model),
                    purpose=call.purpose if compacted else "side",
                    previous=self.state.get("previous") if compacted else None,
                    subscription=self.state.get("login", False),
                )
            )
            self.state["side_calls"] = self.state.get("side_calls", 0) + 1


def _diagnosis(message: Record) -> Diagnosis | None:
    if "diagnostics" in message:
        with suppress(*MISSHAPEN):
            reason = message["diagnostics"]["cache_miss_reason"]
            return Diagnosis(code=name(reason["type"]), missed_tokens=reason.get("cache_missed_input_tokens"))
    return None


class ClaudeCodeReader(LineReader):
    agent = "Claude Code"
    parser = _Parser

    def began_at(self, path: str, status: os.stat_result) -> float:
        """An old subagent's file may start with copies of its parent's lines, and so with their time."""
        is_subagent = os.path.basename(path).startswith("agent-")
        return status.st_mtime if is_subagent else super().began_at(path, status)

    def folders(self, environment: Environment) -> list[Path]:
        home = Path(environment.home)
        named = [each.strip() for each in environment.variables.get("CLAUDE_CONFIG_DIR", "").split(",")]
        usual = [home / ".claude", folder_in(environment, "XDG_CONFIG_HOME", home / ".config") / "claude"]
        return [
            each / "projects" for each in [expanded(environment, each) for each in named if each] or usual
        ]
