"""The real server works before the product is blamed: it answers, caches, and sees tools, in each API."""

import anthropic
import openai
import pytest

from .llama import MODEL, llama_server

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
NO_KEEP_ALIVE = {"Connection": "close"}  # the server may drop a reused connection


@pytest.fixture(scope="module")
def url():
    with llama_server() as base_url:
        yield base_url


def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="test", default_headers=NO_KEEP_ALIVE)


def ask_messages(url, system):
    client = anthropic.Anthropic(base_url=url, api_key="test", default_headers=NO_KEEP_ALIVE)
    reply = client.messages.create(model=MODEL, max_tokens=16, system=system, messages=QUESTION)
    return reply.content[0].text, reply.usage.cache_read_input_tokens


def ask_chat(url, system):
    messages = [{"role": "system", "content": system}, *QUESTION]
    reply = gpt(url).chat.completions.create(model=MODEL, max_tokens=16, messages=messages)
    return reply.choices[0].message.content, reply.usage.prompt_tokens_details.cached_tokens


def ask_responses(url, system):
    reply = gpt(url).responses.create(model=MODEL, max_output_tokens=16, instructions=system, input=QUESTION)
    return reply.output_text, reply.usage.input_tokens_details.cached_tokens


@pytest.mark.parametrize("ask", [ask_messages, ask_chat, ask_responses])
def test_a_repeated_prompt_reads_the_cache(url, ask):
    system = f"{ask.__name__}. " + "Answer briefly and truthfully. " * 20
    answer, cold = ask(url, system)
    _, warm = ask(url, system)
    assert "Paris" in answer
    assert cold < 10
    assert warm > 100


def test_the_model_sees_tools_and_calls_one(url):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"name": "get_weather", "description": "The weather in a city", "parameters": schema}
    example = {"name": "get_weather", "arguments": '{"city": "Rome"}'}
    reply = gpt(url).chat.completions.create(
        model=MODEL,
        max_tokens=64,
        tools=[{"type": "function", "function": tool}],
        messages=[
            {"role": "user", "content": "What is the weather in Rome?"},
            {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": example}]},
            {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
            {"role": "assistant", "content": "It is sunny."},
            {"role": "user", "content": "What is the weather in Paris?"},
        ],
    )
    (call,) = reply.choices[0].message.tool_calls
    assert call.function.name == "get_weather"
    assert "Paris" in call.function.arguments
