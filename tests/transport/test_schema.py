"""Every method's real answer fits the published JSON Schema, and holds no field that it leaves out."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from jsonschema import Draft202012Validator, ValidationError

from promptfreeze_protocol import PREFIX
from promptfreeze_protocol.methods import METHODS, PROGRESS
from tests.probes.sellers import KEY, able, configure, route_to, seller
from tests.simulator import ANTHROPIC, Reasoning, Reply, ToolCall
from tests.support import in_process_daemon
from tests.support.conversations import KERNEL, PNG, READ
from tests.support.tasks import write

Json = dict[str, Any]
SCHEMA = json.loads((Path(__file__).parents[2] / "protocol/schema.json").read_text())
TASK = {"taskId": "t"}
USAGE = {"promptTokens": 5_000, "readTokens": 0, "writtenTokens": 5_000, "outputTokens": 5}
PIECE = {"hash": "a" * 16, "tokens": 2_500}
IMAGE = {"type": "image", "mediaType": "image/png", "data": PNG}


class Scene(dict[str, Json]):
    """The latest result of each method, by its name."""

    def __init__(self, sim: Any, workspace: Path) -> None:
        self.sim, self.workspace = sim, workspace

    @property
    def thread(self) -> Json:
        return {"threadId": self["openTask"]["threadId"]}

    @property
    def request(self) -> Json:
        return {"requestId": self["prepareRequest"]["requestId"]}

    @property
    def answer(self) -> Json:
        return {"messageId": self["settleRequest"]["message"]["id"]}

    def open(self) -> Json:
        write(self.workspace, "web/AGENTS.md", "Use semicolons.")
        write(self.workspace, "CLAUDE.md", "@missing/../../outside.md")
        inputs = {"route": "shop", "kernel": KERNEL, "tools": [READ], "mcpServers": {"db": [READ]}}
        return TASK | {"workspace": self.workspace.as_uri(), "title": "A task", "inputs": inputs}

    def generate(self) -> Json:
        self.sim.enqueue(Reply(Reasoning("Hm."), "Reading.", ToolCall("read", {"path": "a"}, "c1")))
        return self.thread | {"apiKey": KEY, "partialResultToken": "generate"}

    def settle(self) -> Json:
        request = self["prepareRequest"]
        self.sim.enqueue("Use a queue.")
        record = self.sim.send(ANTHROPIC, request["body"], request["headers"] | {"x-api-key": KEY})
        return self.request | {"response": record.response}

    def observe(self) -> Json:
        return {
            "attemptId": "seen",
            "workspace": self.workspace.as_uri(),
            "api": ANTHROPIC,
            "baseUrl": self.sim.url,
            "model": "claude-sonnet-5-5",
            "speaker": {},
            "prompt": {"tools": PIECE, "system": PIECE, "paramsHash": "b" * 16, "messages": [PIECE]},
            "answer": {"startedAt": self["openTask"]["createdAt"], "usage": USAGE},
        }


# In the order in which they are made. A new method needs a row.
CALLS: list[tuple[str, Json | Callable[[Scene], Json]]] = [
    ("listTasks", {"follow": True}),
    ("openTask", Scene.open),
    ("importMessages", lambda s: s.thread | {"messages": [{"role": "user", "content": "Hello."}]}),
    ("prepareRequest", lambda s: s.thread),
    ("abandonRequest", lambda s: s.request),
    ("planProbe", {"route": "shop"}),
    ("probeRoute", {"route": "shop", "apiKey": KEY, "partialResultToken": "probeRoute"}),
    ("planProbe", {"route": "shop"}),
    ("listRoutes", {}),
    ("addMessage", lambda s: s.thread | {"content": [IMAGE], "touchedPaths": ["web/a.js"]}),
    ("editLatestTurn", lambda s: s.thread | {"content": [IMAGE, {"type": "file", "text": "Notes."}]}),
    ("retryTurn", lambda s: s.thread),
    ("generate", Scene.generate),
    ("checkToolCall", TASK | {"name": "read"}),
    ("addToolResults", lambda s: s.thread | {"results": [{"callId": "c1", "mcp": {"content": []}}]}),
    ("updateTask", TASK | {"inputs": {"kernel": "Be brief.\n" + KERNEL}}),
    ("previewRefresh", TASK),
    ("refreshPrompt", TASK),
    ("prepareRequest", lambda s: s.thread),
    ("acknowledgeRequest", lambda s: s.request),
    ("settleRequest", Scene.settle),
    ("stop", lambda s: s.thread),
    ("updateTask", TASK | {"inputs": {"projectContract": "Use tabs."}}),
    ("refreshPrompt", TASK | {"strategy": "append"}),
    ("getPrompt", TASK | {"api": ANTHROPIC, "touchedPaths": ["web/a.js"]}),
    ("inspectPrompt", TASK),
    ("forkThread", lambda s: s.answer | {"anchor": {"exact": "queue"}}),
    ("getDraft", lambda s: s["forkThread"]),
    ("addArtifact", lambda s: s.answer | {"markdown": "# Plan"}),
    (
        "commentOnArtifact",
        lambda s: {"artifactId": s["addArtifact"]["id"], "comments": [{"anchor": {"exact": "Plan"}}]},
    ),
    ("updateDraft", lambda s: s.thread | {"edits": [{"op": "setText", "text": "Why?"}]}),
    ("submitDraft", lambda s: s.thread),
    ("commitCompaction", lambda s: s.thread | {"summary": "We spoke."}),
    ("getThread", lambda s: s.thread | {"includeContext": True, "includeInherited": True}),
    ("rewindThread", lambda s: s.thread | s.answer),
    ("listThreads", TASK),
    ("deleteThread", lambda s: s["forkThread"]),
    ("reportUsage", TASK | {"usage": USAGE}),
    ("observeRequest", Scene.observe),
    ("endSessions", lambda s: {"taskIds": [s["observeRequest"]["taskId"]]}),
    ("settlePing", {"pingId": "none"}),
    ("pauseKeepWarm", TASK),
    ("getTask", TASK),
    ("listTasks", {}),
    ("listAttempts", TASK),
    ("getTimeline", TASK),
    ("getReport", {}),
    ("getReportPage", {}),
    ("importHistory", lambda s: {"home": str(s.workspace)}),
    ("getHistory", {}),
    ("getSessionCache", {"sessionId": "none"}),
    ("stopImport", {}),
    ("daemonStatus", {"checkStore": True}),
    ("closeTask", TASK),
    ("purgeTasks", {"olderThanDays": 0, "dryRun": True}),
    ("reopenTask", TASK),
    ("deleteTask", TASK),
    ("stopDaemon", {}),
]


def validate(value: Any, schema: Json, *, closed: bool = False) -> None:
    """The published schema lets a newer daemon add fields. With `closed`, this one may add none."""
    closing = {"additionalProperties": False} if closed else {}
    defs = {name: closing | each if "properties" in each else each for name, each in SCHEMA["$defs"].items()}
    Draft202012Validator({"$defs": defs, **schema}).validate(value)


def test_every_method_has_a_call() -> None:
    assert {PREFIX + name for name, _ in CALLS} == set(METHODS) == set(SCHEMA["methods"])


async def test_real_answers_and_notifications_fit_the_schema(home, workspace, connect, monkeypatch) -> None:
    Draft202012Validator.check_schema(SCHEMA)
    async with seller(able) as sim, in_process_daemon(home) as app:
        configure(home, shop=route_to(sim))
        scene, client, told = Scene(sim, workspace), await connect(), []
        [connected] = app._clients
        notify = connected.notify
        monkeypatch.setattr(connected, "notify", lambda *sent: (told.append(sent), notify(*sent)))
        for name, given in CALLS:
            params, method = given(scene) if callable(given) else given, SCHEMA["methods"][PREFIX + name]
            validate(params, method["params"])
            scene[name] = await client.request(name, params)
            validate(scene[name], method["result"], closed=True)

    events = {"generate": "GenerateEvent", "probeRoute": "ProbeCheck"}
    for method, params in told:
        if method == PROGRESS:
            validate(params["value"], {"$ref": f"#/$defs/{events[params['token']]}"}, closed=True)
        else:
            validate(params, SCHEMA["notifications"][method]["params"], closed=True)
    assert {method for method, _ in told} >= {PROGRESS, *SCHEMA["notifications"]} - {PREFIX + "pingRequested"}


def test_the_schema_is_strict_with_params_and_open_to_newer_answers() -> None:
    verdict = SCHEMA["methods"][PREFIX + "checkToolCall"]["result"]
    validate({"verdict": "from-a-newer-daemon", "more": 1}, verdict)
    with pytest.raises(ValidationError):
        validate({"verdict": "allowed", "more": 1}, verdict, closed=True)
    with pytest.raises(ValidationError):
        validate(TASK | {"strategy": "other"}, SCHEMA["methods"][PREFIX + "refreshPrompt"]["params"])
