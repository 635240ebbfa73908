"""The compiler, sender and decoder against a real server, through all three APIs."""

import pytest

from promptfreeze.adapters.http import Sender
from promptfreeze.core.request import Kernel, ModelMessage
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import ToolCallPart
from promptfreeze_protocol.models.tasks import PromptTool
from promptfreeze_protocol.models.threads import Origin
from tests.providers.conversation import Conversation, route_for, said
from tests.simulator import APIS

from .llama import MODEL, llama_server

WEATHER = PromptTool(
    name="get_weather",
    description="The weather in a city",
    input_schema={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@pytest.fixture(scope="module")
def url():
    with llama_server(context=1024) as base_url:
        yield base_url


async def ask(chat: Conversation):
    route, sender = chat.route, Sender()
    request = chat.compiler.compile(chat.kernel, chat.history, chat.spec())
    reply = await sender.send(route, request.url, request.headers, request.body, key=None, stall_seconds=500)
    await sender.close()
    chat.history.append(ModelMessage("assistant", reply.parts, Origin(api=route.api, model=route.model)))
    return reply


@pytest.mark.parametrize("api", APIS)
async def test_a_tool_loop_reads_the_cache_and_an_overflow_is_named(url, api):
    chat = Conversation(route_for(api, provider="llama.cpp", model=MODEL, base_url=f"{url}/v1"))
    chat.kernel, chat.params = Kernel("Use the tools.", (WEATHER,)), RequestParams(max_output_tokens=48)
    chat.say("What is the weather in Rome?")
    chat.history.append(
        said("assistant", ToolCallPart(call_id="c", name="get_weather", input={"city": "Rome"}))
    )
    chat.give_results("Sunny")
    chat.history.append(said("assistant", "It is sunny in Rome."))
    chat.say("What is the weather in Paris?")
    first = await ask(chat)
    assert (first.failure, first.stop_reason, first.parts[-1].input) == (None, "tool_use", {"city": "Paris"})
    chat.give_results("Rainy")
    second = await ask(chat)
    assert second.failure is None and second.usage.read_tokens >= first.usage.prompt_tokens - 1
    chat.history.pop()
    chat.say("many words " * 2000)
    assert (await ask(chat)).failure.kind == "overflow"
