"""An agent that keeps its history as the provider wrote it, and takes no care of its cache."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from tests.misses.drafts import MARKER, Json
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Record, text_of

RULES = [f"Rule {number}: {text_of(60, 'r')}" for number in range(40)]


@dataclass
class Agent:
    api: str = ANTHROPIC
    model: str = "claude-sonnet-5-5"
    system: list[str] = field(default_factory=lambda: list(RULES))
    tools: dict[str, str] = field(default_factory=lambda: {"read": "Reads.", "write": "Writes."})
    history: list[Json] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)
    marks: tuple[str, ...] = ("system", "end")
    system_blocks: int = 1
    note: str | None = None
    """It ends each request, and is not kept."""

    def fork(self, **changes: Any) -> "Agent":
        return Agent(**deepcopy(vars(self)) | changes)

    def ask(self, text: str = "") -> Json:
        """Adds the user's words, unless a tool's result is waiting."""
        text = text or f"Question {len(self.history)}. {text_of(500)}"
        if not self.history or self.history[-1].get("role") == "assistant":
            self.history.append({"role": "user", "content": text})
        return self.body()

    def hear(self, record: Record) -> None:
        response = record.response
        assert record.status == 200 and isinstance(response, dict), record
        if self.api == ANTHROPIC:
            self.history.append({"role": "assistant", "content": response["content"]})
            calls = [block["id"] for block in response["content"] if block["type"] == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": each, "content": "Done."} for each in calls]
            self.history += [{"role": "user", "content": results}] * bool(results)
        elif self.api == CHAT:
            message = response["choices"][0]["message"]
            self.history.append({k: v for k, v in message.items() if k in ("role", "content", "tool_calls")})
            calls = message.get("tool_calls") or []
            self.history += [{"role": "tool", "tool_call_id": c["id"], "content": "Done."} for c in calls]
        else:
            self.history += response["output"]
            calls = [item["call_id"] for item in response["output"] if item["type"] == "function_call"]
            self.history += [{"type": "function_call_output", "call_id": c, "output": "Done."} for c in calls]

    def body(self) -> Json:
        history = deepcopy(self.history) + [{"role": "user", "content": self.note}] * bool(self.note)
        kind, size = (
            "input_text" if self.api == RESPONSES else "text",
            -(-len(self.system) // self.system_blocks),
        )
        system = [
            {"type": kind, "text": "\n".join(self.system[at : at + size])}
            for at in range(0, len(self.system), size)
        ]
        schema = {"type": "object", "properties": {}}
        tools = [
            {"name": name, "description": text, "parameters": schema} for name, text in self.tools.items()
        ]
        if "claude" in self.model:
            self._mark(system, history[-1])
        if self.api == ANTHROPIC:
            tools = [
                {"name": t["name"], "description": t["description"], "input_schema": schema} for t in tools
            ]
            if tools and "tools" in self.marks:
                tools[-1] |= MARKER
            body = {"max_tokens": 100, "system": system, "messages": history}
        elif self.api == CHAT:
            tools = [{"type": "function", "function": tool} for tool in tools]
            body = {"messages": [{"role": "system", "content": system}, *history]}
        else:
            tools = [{"type": "function", **tool} for tool in tools]
            body = {"input": [{"role": "developer", "content": system}, *history]}
        return {"model": self.model, **body, **({"tools": tools} if tools else {}), **self.fields}

    def _mark(self, system: list[Json], last: Json) -> None:
        for block in system if "every block" in self.marks else system[-1:] if "system" in self.marks else ():
            block |= MARKER
        if "end" in self.marks:
            if isinstance(last["content"], str):
                last["content"] = [{"type": "text", "text": last["content"]}]
            last["content"][-1] |= MARKER
