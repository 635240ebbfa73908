"""Writes transcripts in each agent's format. Every text in them holds `SECRET`."""

import re
import sqlite3
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import orjson

SECRET = "zebra-7c1f"
SONNET, OPUS, GPT = "claude-sonnet-4-6", "claude-opus-5-5", "gpt-6.1-sol"
TTL_SECONDS = {"claude": 300, "gpt": 1800}
_numbers: Iterator[int] = count(1)

Json = dict[str, Any]


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Counts:
    uncached: int
    read: int
    written: int
    output: int

    @property
    def prompt(self) -> int:
        return self.uncached + self.read + self.written


class Session:
    """A conversation that grows by 1,000 tokens a turn, behind a cache that works until its TTL."""

    agent = ""
    model = SONNET

    def __init__(self, user: Path, project: Path, days_ago: float = 0, minutes_ago: float = 3) -> None:
        self.user, self.project = user, project
        self.id = str(uuid.uuid4())
        self.now = time.time() - days_ago * 86_400 - minutes_ago * 60
        self.cached = 0
        self.size = 20_000
        self.sent: list[Counts] = []
        self.text = f"{SECRET} said"

    def turn(
        self, after: float = 5, model: str | None = None, missed: bool = False, **details: Any
    ) -> Counts:
        self.now += after
        is_cold = missed or after >= TTL_SECONDS[self.model.split("-")[0]] or model not in (None, self.model)
        self.model, self.size = model or self.model, self.size + 1000
        read = 0 if is_cold else min(self.cached, self.size)
        counts = Counts(3, read, self.size - read, 100 + len(self.sent))
        self.cached = self.size
        self.sent.append(counts)
        self.write_turn(counts, **details)
        return counts

    def turns(self, number: int) -> "Session":
        for _ in range(number):
            self.turn()
        return self

    def write_turn(self, counts: Counts, **details: Any) -> None:
        raise NotImplementedError


class LineSession(Session):
    path: Path

    def append(self, *records: Json) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.writelines(orjson.dumps(record) + b"\n" for record in records)

    def records(self) -> list[Json]:
        return [orjson.loads(line) for line in self.path.read_bytes().splitlines()]


class ClaudeCode(LineSession):
    agent = "Claude Code"
    has_request_records = True

    def __init__(self, user: Path, project: Path, **age: float) -> None:
        super().__init__(user, project, **age)
        self.path = user / ".claude/projects" / re.sub(r"\W|_", "-", str(project)) / f"{self.id}.jsonl"
        self.agent_id: str | None = None
        self.messages: list[str] = []
        self.tools = ["Read", "Edit"]
        self.effort = "high"
        self.shape: str | None = None
        self.base: tuple[str, list[str]] | None = None

    def entry(self, kind: str, delay: float = 0, **fields: Any) -> Json:
        head = {"parentUuid": None, "isSidechain": bool(self.agent_id)}
        head |= {"agentId": self.agent_id} if self.agent_id else {}
        body = {"type": kind, **fields} if kind in ("user", "system") else {**fields, "type": kind}
        tail = {"uuid": str(uuid.uuid4()), "timestamp": stamp(self.now + delay), "cwd": str(self.project)}
        return head | body | tail | {"sessionId": self.id, "gitBranch": SECRET}

    def write_turn(self, counts: Counts, blocks: int = 2, grows: bool = False, **extra: Any) -> None:
        number = next(_numbers)
        self.append(self.entry("user", message={"role": "user", "content": self.text}))
        reference = self.write_request() if self.has_request_records else None
        for block in range(blocks):
            usage = self.usage(counts) | ({"output_tokens": 1} if grows and block < blocks - 1 else {})
            content = [{"type": "text", "text": f"{SECRET} answered"}]
            message = {"id": f"msg_{number}", "model": self.model, "content": content, "usage": usage} | extra
            fields = {"requestId": f"req_{number}", "requestRef": reference, "effort": self.effort}
            self.append(self.entry("assistant", 2, message=message, **fields))

    def write_request(self) -> str:
        tools = [{"name": name, "description": SECRET, "input_schema": {}} for name in self.tools]
        if self.shape != (shape := uuid.uuid5(uuid.NAMESPACE_OID, str(self.tools)).hex):
            self.shape, content = shape, {"system": [{"type": "text", "text": SECRET}], "tools": tools}
            self.append({"type": "api-request-shape", "shapeHash": shape, "shape": content})
        self.messages += [uuid.uuid4().hex, uuid.uuid4().hex]
        record = {"type": "api-request", "id": str(uuid.uuid4()), "timestamp": stamp(self.now)}
        record |= {
            "shapeHash": shape,
            "params": {"model": self.model, "output_config": {"effort": self.effort}},
        }
        base, before = self.base or (None, [])
        keep = len(before) if self.messages[: len(before)] == before else 0
        self.append(record | {"base": base, "keep": keep, "tail": self.messages[keep:]})
        self.base = record["id"], list(self.messages)
        return record["id"]

    def usage(self, counts: Counts) -> Json:
        return {
            "input_tokens": counts.uncached,
            "cache_creation_input_tokens": counts.written,
            "cache_read_input_tokens": counts.read,
            "output_tokens": counts.output,
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": counts.written},
        }

    def load_rules(self, name: str) -> None:
        files = [{"path": str(self.project / name), "content": (self.project / name).read_text()}]
        self.append(self.entry("attachment", attachment={"type": "instructions", "files": files}))

    def compact(self) -> None:
        self.now += 5
        self.sent.append(counts := Counts(1500, self.cached, 0, 900))
        call = {"type": "model_call", "source": "compact"}
        came = {"requestId": f"req_{next(_numbers)}", "usage": self.usage(counts)}
        calls = self.path.with_suffix("") / "subagents/model-calls/calls.jsonl.record"
        calls.parent.mkdir(parents=True, exist_ok=True)
        with calls.open("ab") as file:
            for part in ({"sent": {"model": self.model}}, {"came": came}):
                file.write(orjson.dumps(self.entry("attachment", attachment=call | part)) + b"\n")
        self.append(self.entry("system", 1, subtype="compact_boundary"))
        self.size, self.cached, self.messages = 12_000, 10_000, []

    def subagent(self) -> "ClaudeCode":
        child = ClaudeCode(self.user, self.project)
        child.id, child.now, child.agent_id = self.id, self.now, uuid.uuid4().hex[:17]
        child.path = self.path.with_suffix("") / f"subagents/agent-{child.agent_id}.jsonl"
        return child

    def fork(self, names_origin: bool = True) -> "ClaudeCode":
        fork = ClaudeCode(self.user, self.project)
        fork.now, fork.size, fork.cached = self.now + 3, self.size, self.cached
        fork.append({"type": "queue-operation", "timestamp": stamp(fork.now), "content": SECRET})
        origin = {"requestSessionId": self.id} if names_origin else {}
        copied = [each for each in self.records() if each["type"] in ("user", "assistant")]
        fork.append(*(each | {"sessionId": fork.id} | origin for each in copied))
        return fork

    def end(self, total: float) -> None:
        self.append({"type": "ai-title", "aiTitle": SECRET}, {"type": "cost-state", "totalCostUSD": total})


class OldClaudeCode(ClaudeCode):
    has_request_records = False


class Codex(LineSession):
    agent = "Codex"
    model = GPT
    has_usage_records = True

    def __init__(self, user: Path, project: Path, meta: Json | None = None, **age: float) -> None:
        super().__init__(user, project, **age)
        day = stamp(self.now)[:10]
        self.path = (
            user / ".codex/sessions" / day.replace("-", "/") / f"rollout-{day}T00-00-00-{self.id}.jsonl"
        )
        self.effort = "medium"
        own = {"id": self.id, "cwd": str(project), "model_provider": "openai", "base_instructions": SECRET}
        self.line("session_meta", own | (meta or {}))

    def line(self, kind: str, payload: Json, delay: float = 0) -> None:
        self.append({"timestamp": stamp(self.now + delay), "type": kind, "payload": payload})

    def write_turn(self, counts: Counts, plan: str | None = None) -> None:
        self.line("turn_context", {"model": self.model, "effort": self.effort})
        self.line("response_item", {"type": "message", "role": "user", "content": self.text})
        self.line("response_item", {"type": "message", "role": "assistant", "content": SECRET}, 2)
        usage, self.response = self.usage([counts]), f"resp_{next(_numbers)}"
        if self.has_usage_records:
            self.line(
                "token_usage_record", {"response_id": self.response, "model": self.model, "usage": usage}, 2
            )
        info = {"total_token_usage": self.usage(self.sent), "last_token_usage": usage}
        for _ in range(2):
            self.line(
                "event_msg", {"type": "token_count", "info": info, "rate_limits": {"plan_type": plan}}, 2
            )

    def usage(self, sent: list[Counts]) -> Json:
        return {
            "input_tokens": sum(each.prompt for each in sent),
            "cached_input_tokens": sum(each.read for each in sent),
            "cache_write_input_tokens": sum(each.written for each in sent),
            "output_tokens": sum(each.output for each in sent),
        }

    def load_rules(self, name: str) -> None:
        self.line("world_state", {"state": {"agents_md": {"text": (self.project / name).read_text()}}})

    def compact(self) -> None:
        self.turn()
        self.line("compacted", {"message": SECRET, "compaction_response_id": self.response}, 2)
        self.size, self.cached = 12_000, 10_000

    def subagent(self) -> "Codex":
        child = type(self)(self.user, self.project, {"parent_thread_id": self.id, "forked_from_id": self.id})
        child.now, child.size = self.now, 15_000
        child.append(self.records()[0])
        return child

    def fork(self) -> "Codex":
        fork = type(self)(self.user, self.project, {"forked_from_id": self.id}, minutes_ago=0)
        fork.now, fork.size, fork.cached = self.now + 3, self.size, self.cached
        if not self.has_usage_records:
            fork.append(*(each | {"timestamp": stamp(fork.now)} for each in self.records()))
            fork.usage = lambda sent: self.usage(self.sent + sent if sent is fork.sent else sent)
        return fork


class OldCodex(Codex):
    has_usage_records = False


class OpenCode(Session):
    agent = "OpenCode"

    def __init__(self, user: Path, project: Path, parent: str | None = None, **age: float) -> None:
        super().__init__(user, project, **age)
        self.path = user / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.run("PRAGMA journal_mode = WAL")
        self.run(
            "CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, title, time_created)"
        )
        self.run("CREATE TABLE IF NOT EXISTS message (id TEXT PRIMARY KEY, session_id, data)")
        self.run(
            "INSERT INTO session VALUES (?, ?, ?, ?, ?)", self.id, parent, str(project), SECRET, self.ms()
        )

    def ms(self, delay: float = 0) -> int:
        return int((self.now + delay) * 1000)

    def run(self, sql: str, *values: object) -> list[Any]:
        connection = sqlite3.connect(self.path, isolation_level=None, timeout=60)
        try:
            connection.execute("PRAGMA synchronous = OFF")
            return connection.execute(sql, values).fetchall()
        finally:
            connection.close()

    def add(self, data: Json) -> None:
        self.last = f"msg_{next(_numbers)}"
        self.run("INSERT INTO message VALUES (?, ?, ?)", self.last, self.id, orjson.dumps(data).decode())

    def write_turn(self, counts: Counts, is_finished: bool = True, **extra: Any) -> None:
        self.add({"role": "user", "time": {"created": self.ms()}, "summary": {"title": SECRET}})
        blank = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
        self.answer = {
            "role": "assistant",
            "agent": "build",
            "modelID": self.model,
            "providerID": "anthropic",
        }
        self.answer |= {"time": {"created": self.ms()}, "tokens": blank} | extra
        self.add(self.answer)
        if is_finished:
            self.finish()

    def finish(self) -> None:
        counts, times = self.sent[-1], {"created": self.ms(), "completed": self.ms(2)}
        cache = {"read": counts.read, "write": counts.written}
        tokens = {"input": counts.uncached, "output": counts.output - 1, "reasoning": 1, "cache": cache}
        tokens["total"] = counts.prompt + counts.output
        data = orjson.dumps(self.answer | {"time": times, "tokens": tokens}).decode()
        self.run("UPDATE message SET data = ? WHERE id = ?", data, self.last)

    def load_rules(self, name: str) -> None:
        """It keeps no record of them."""

    def compact(self) -> None:
        self.size = 5000
        self.turn(missed=True, summary=True)
        self.size, self.cached = 12_000, 10_000

    def subagent(self) -> "OpenCode":
        return OpenCode(self.user, self.project, self.id, minutes_ago=(time.time() - self.now) / 60)

    def fork(self) -> "OpenCode":
        fork = OpenCode(self.user, self.project, minutes_ago=(time.time() - self.now - 3) / 60)
        fork.size, fork.cached = self.size, self.cached
        for (data,) in self.run("SELECT data FROM message WHERE session_id = ?", self.id):
            fork.add(orjson.loads(data))
        return fork


class Cline(Session):
    agent = "Cline"

    def __init__(self, user: Path, project: Path, **age: float) -> None:
        super().__init__(user, project, **age)
        self.path = user / ".cline/data/sessions" / self.id / f"{self.id}.messages.json"
        self.path.parent.mkdir(parents=True)
        self.path.with_name(f"{self.id}.json").write_bytes(
            orjson.dumps({"cwd": str(project), "prompt": SECRET, "started_at": stamp(self.now)})
        )
        self.messages: list[Json] = []

    def write_turn(self, counts: Counts) -> None:
        metrics = {"inputTokens": counts.prompt, "outputTokens": counts.output}
        metrics |= {"cacheReadTokens": counts.read, "cacheWriteTokens": counts.written}
        answer = {"modelInfo": {"id": self.model, "provider": "openai-compatible"}, "metrics": metrics}
        for delay, fields in ((0, {"role": "user"}), (2, {"role": "assistant"} | answer)):
            time_ms = int((self.now + delay) * 1000)
            self.messages.append(
                {"id": f"msg_{next(_numbers)}", "content": self.text, "ts": time_ms} | fields
            )
        self.path.write_bytes(orjson.dumps({"messages": self.messages, "system_prompt": SECRET}))

    def load_rules(self, name: str) -> None:
        """It keeps no record of when it read them."""

    def subagent(self) -> "Cline":
        child = Cline(self.user, self.project)
        child.now, child.path = self.now, self.path.with_name("agent_1.messages.json")
        return child

    def fork(self) -> "Cline":
        fork = Cline(self.user, self.project)
        fork.now, fork.size, fork.cached, fork.messages = (
            self.now + 3,
            self.size,
            self.cached,
            list(self.messages),
        )
        return fork


class ClineTask(Session):
    """The editor extension before version 4."""

    agent = "Cline"
    provider = "anthropic"

    def __init__(self, user: Path, project: Path, editor: str = ".config/Code", **age: float) -> None:
        super().__init__(user, project, **age)
        self.storage = user / editor / "User/globalStorage/saoudrizwan.claude-dev"
        self.path = self.storage / "tasks" / self.id / "ui_messages.json"
        self.path.parent.mkdir(parents=True)
        self.messages: list[Json] = [{"ts": int(self.now * 1000), "say": "task", "text": SECRET}]

    def write_turn(self, counts: Counts, call: Json | None = None, **fields: Any) -> None:
        own = {"request": f"{SECRET}\n# Current Working Directory ({self.project}) Files\n"}
        own |= {"tokensIn": counts.uncached, "tokensOut": counts.output, "cost": 0.5}
        own |= {"cacheReads": counts.read, "cacheWrites": counts.written} | (call or {})
        model = {"modelInfo": {"providerId": self.provider, "modelId": self.model}}
        self.say("api_req_started", own, **model | fields)

    def say(self, kind: str, content: Json, **fields: Any) -> None:
        text = orjson.dumps(content).decode()
        self.messages.append({"ts": int(self.now * 1000), "type": "say", "say": kind, "text": text} | fields)
        self.path.write_bytes(orjson.dumps(self.messages))


AGENTS = (ClaudeCode, OldClaudeCode, Codex, OldCodex, OpenCode, Cline)
