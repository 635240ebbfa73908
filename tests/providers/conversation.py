"""A conversation that goes through the compiler, the simulator and the decoder."""

from typing import Any

import orjson

from promptfreeze.core.config import RouteConfig
from promptfreeze.core.request import Kernel, ModelMessage, RequestSpec
from promptfreeze.core.routes import Route
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze.providers.compile.compiler import Compiled, Compiler, cache_key
from promptfreeze.providers.decode.decoder import read_response
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import FilePart, ImagePart, TextPart, ToolResultPart
from promptfreeze_protocol.models.tasks import PromptTool
from promptfreeze_protocol.models.threads import Origin
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Provider, Record, Reply, text_of
from tests.simulator.sdk_types import validate_request

MAKERS = {
    ANTHROPIC: ("anthropic", "claude-sonnet-5-5"),
    CHAT: ("openai", "gpt-6.1-sol"),
    RESPONSES: ("openai", "gpt-6.1-sol"),
}
READ = PromptTool(
    name="read",
    description="Reads a file.",
    input_schema={"type": "object", "properties": {"path": {"type": "string"}}},
)
KERNEL = Kernel(text_of(1500), (READ,))
IMAGE = ImagePart(media_type="image/png", data="aGVsbG8=")
PDF = FilePart(name="a.pdf", media_type="application/pdf", data="JVBERi0xLjQ=")


def route_for(api: str, **changes: Any) -> Route:
    provider, model = MAKERS[api]
    return resolve_route(RouteConfig(**{"provider": provider, "model": model, "api": api} | changes))


def said(role: str, *parts: Any, **fields: Any) -> ModelMessage:
    return ModelMessage(role, tuple(TextPart(text=p) if isinstance(p, str) else p for p in parts), **fields)


def compiled_once(
    route: Route, *history: ModelMessage, kernel: Kernel = KERNEL, params=None, **spec: Any
) -> Compiled:
    spec = RequestSpec(route, RequestParams(**params or {}), **spec)
    return Compiler().compile(kernel, history or [said("user", "Hi")], spec)


def body_of(route: Route, *history: ModelMessage, **options: Any) -> dict[str, Any]:
    return orjson.loads(compiled_once(route, *history, **options).body)


class Conversation:
    def __init__(self, route: Route, provider: Provider | None = None) -> None:
        self.route, self.provider = route, provider or Provider()
        self.kernel, self.params, self.compiler = KERNEL, RequestParams(), Compiler()
        self.history: list[ModelMessage] = []
        self.epoch = self.inherited = self.turn_start = 0
        self.response_id: str | None = None
        self.checks_types = True

    def spec(self, **changes: Any) -> RequestSpec:
        key = cache_key(self.route, self.kernel, task_namespace="task", workspace_namespace="workspace")
        return RequestSpec(
            self.route,
            self.params,
            epoch=self.epoch,
            cache_key=key,
            inherited=self.inherited,
            turn_start=self.turn_start,
            previous_response_id=self.response_id,
            **changes,
        )

    def say(self, *parts: Any) -> None:
        self.turn_start = len(self.history)
        self.history.append(said("user", *parts))

    def give_results(self, content: Any = "Done.", is_error: bool = False) -> None:
        calls = [part for part in self.history[-1].parts if part.type == "toolCall"]
        results = [ToolResultPart(call_id=c.call_id, content=content, is_error=is_error) for c in calls]
        self.history.append(said("tool", *results))

    def ask(self, *answer: Any, stop: str | None = None, **spec: Any) -> Record:
        """Sends the history, requires that it is accepted, and appends the answer."""
        route = self.route
        self.compiled = compiled = self.compiler.compile(self.kernel, self.history, self.spec(**spec))
        if self.checks_types:
            validate_request(route.api, orjson.loads(compiled.body))
        self.provider.enqueue(Reply(*answer or ["OK."], stop=stop))
        record = self.provider.send(route.api, compiled.body, compiled.headers)
        assert record.rejection is None
        self.reply = reply = read_response(route.api, record.response)
        assert reply.failure is None
        self.response_id = reply.response_id
        origin = Origin(api=route.api, model=route.model)
        self.history.append(
            ModelMessage("assistant", reply.parts, origin, compiled.prefix_hashes[-1], self.epoch)
        )
        return record

    def fork(self, length: int) -> "Conversation":
        child = Conversation(self.route, self.provider)
        child.history, child.inherited = self.history[:length], length
        return child
