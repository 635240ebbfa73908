"""The bytes, hashes and refusals of single requests."""

from base64 import b64encode

import pytest
from attrs import evolve

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.compile.compiler import Compiler, cache_key
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.parts import (
    FilePart,
    ImagePart,
    OpaquePart,
    QuotePart,
    ToolCallPart,
    ToolResultPart,
)
from promptfreeze_protocol.models.threads import Origin
from tests.simulator import ANTHROPIC, APIS, CHAT, RESPONSES

from .conversation import IMAGE, KERNEL, body_of, compiled_once, route_for, said

every_api = pytest.mark.parametrize("api", APIS)
VOLATILE = {"cache_key": "promptfreeze_1", "long_ttl": True, "previous_response_id": "resp_1"}
CACHE_FIELDS = (
    "cache_control",
    "diagnostics",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_breakpoint",
)


def without_cache_fields(value):
    if isinstance(value, dict):
        return {key: without_cache_fields(item) for key, item in value.items() if key not in CACHE_FIELDS}
    return [without_cache_fields(item) for item in value] if isinstance(value, list) else value


def refusal(*args, **options) -> Refusal:
    with pytest.raises(Refusal) as caught:
        compiled_once(*args, **options)
    return caught.value


@every_api
def test_a_rollout_changes_only_the_cache_fields(api):
    routes = [route_for(api, rollout=rollout) for rollout in ("off", "observe", "enabled")]
    off, observe, enabled = (compiled_once(route, **VOLATILE) for route in routes)
    assert off.body == observe.body != enabled.body
    assert without_cache_fields(body_of(routes[2], **VOLATILE)) == body_of(routes[0], **VOLATILE)
    assert off.prefix_hashes == observe.prefix_hashes == enabled.prefix_hashes
    assert (off.manifest.markers, off.manifest.cache_key, off.ping_body()) == ([], None, None)
    assert off.manifest.eligibility == ("no-markers" if api == ANTHROPIC else "eligible")


@pytest.mark.parametrize("name", CACHE_FIELDS)
def test_a_dropped_field_is_left_out(name):
    route = route_for(RESPONSES if name.startswith("prompt") else ANTHROPIC)
    assert name.encode() in compiled_once(route, **VOLATILE).body
    assert name.encode() not in compiled_once(evolve(route, dropped_fields=(name,)), **VOLATILE).body


@every_api
def test_hashes_cover_what_the_model_sees_and_nothing_else(api):
    plain = compiled_once(route_for(api))
    elsewhere = route_for(api, base_url="https://example.com/x")
    varied = compiled_once(elsewhere, params={"effort": "low"}, turn_start=1, **VOLATILE)
    assert varied.prefix_hashes == plain.prefix_hashes
    assert varied.manifest.params_hash != plain.manifest.params_hash
    limited = compiled_once(route_for(api), params={"max_output_tokens": 99})
    assert limited.manifest.params_hash == plain.manifest.params_hash
    others = [
        compiled_once(route_for(api, model="other")),
        compiled_once(route_for(api), said("user", "Ho")),
        compiled_once(route_for(api), kernel=evolve(KERNEL, tools=())),
        compiled_once(route_for(api), kernel=evolve(KERNEL, system="Other.")),
    ]
    assert len({each.prefix_hashes[1] for each in [plain, *others]}) == 5


def test_a_result_outlives_later_compiles_and_a_refusal_spoils_nothing():
    compiler, spec = Compiler(), RequestSpec(route_for(ANTHROPIC), RequestParams())
    history = [said("user", "One"), said("assistant", "Two"), said("user", "Three")]
    first = compiler.compile(KERNEL, history, spec)
    hashes, ping = list(first.prefix_hashes), first.ping_body()
    with pytest.raises(Refusal):
        compiler.compile(KERNEL, [history[0], said("assistant", IMAGE)], spec)
    assert (list(first.prefix_hashes), first.ping_body()) == (hashes, ping)
    assert compiler.compile(KERNEL, history, spec).body == first.body


def test_neighbours_share_a_turn_only_on_anthropic():
    history = said("user", "One"), said("user", "Two")
    assert [len(turn["content"]) for turn in body_of(route_for(ANTHROPIC), *history)["messages"]] == [2]
    messages = body_of(route_for(CHAT, model="gpt-5.5"), *history)["messages"]
    assert [message["content"] for message in messages[1:]] == ["One", "Two"]


@every_api
def test_an_empty_kernel_or_history_is_still_json(api):
    assert "tools" not in body_of(route_for(api), kernel=Kernel(" "), params={"tool_choice": "required"})
    empty = Compiler().compile(Kernel(""), [], RequestSpec(route_for(api), RequestParams()))
    assert b":[]," in empty.body and empty.manifest.estimated_tokens == 0


@pytest.mark.parametrize("api", [CHAT, RESPONSES])
@pytest.mark.parametrize("provider", ["llama.cpp", "openai", "acme"])
def test_a_makers_own_fields_do_not_go_to_an_imitation(api, provider):
    route = route_for(api, provider=provider, model="qwen", base_url="https://example.com/v1")
    body = compiled_once(route, params={"max_output_tokens": 50, "thinking": False}, **VOLATILE).body
    for word in (b"developer", b"max_completion", b'"store"', b'"include"', b"cache", b"reasoning"):
        assert word not in body


def test_deepseek_gets_reasoning_back_and_a_blank_for_other_models():
    route = route_for(CHAT, provider="deepseek", model="deepseek-v4")
    thought = OpaquePart(block={"reasoning_content": "hm"}, reasoning=True)
    history = [said("user", "Hi")]
    for model in ("deepseek-v4", "other"):
        history += [said("assistant", thought, "A", origin=Origin(api=CHAT, model=model)), said("user", "Hi")]
    body = body_of(route, *history, epoch=3, params={"thinking": True})
    assert [message["reasoning_content"] for message in body["messages"][2::2]] == ["hm", ""]
    assert body["thinking"] == {"type": "enabled"}


def test_native_fields_and_the_models_own_spelling_return_to_it():
    call = ToolCallPart(
        call_id="f.read:0", name="read", arguments='{ "a":1 }', native={"extra_content": "sig"}
    )
    history = (
        said("user", "Hi"),
        said("assistant", call, origin=Origin(api=CHAT, model="gpt-6.1-sol")),
        said("tool", ToolResultPart(call_id="f.read:0", content="No", is_error=True)),
    )
    *_, own, result = body_of(route_for(CHAT), *history)["messages"]
    assert own["tool_calls"][0] == {
        "id": "f.read:0",
        "type": "function",
        "function": {"name": "read", "arguments": '{ "a":1 }'},
        "extra_content": "sig",
    }
    assert result["content"] == [{"type": "text", "text": "The tool failed.\n\nNo"}]
    assert b"sig" not in compiled_once(route_for(CHAT, model="gpt-5.5"), *history).body


def test_media_is_estimated_by_what_it_shows():
    def tokens(part) -> int:
        boundaries = compiled_once(route_for(ANTHROPIC), said("user", part)).manifest.boundaries
        before, after = boundaries[0].estimated_tokens, boundaries[-1].estimated_tokens
        return after - before

    pdf = b64encode(b"/Type /Pages" + b"/Type /Page\n" * 3 + b"x" * 2_000_000).decode()
    assert 1000 < tokens(ImagePart(media_type="image/png", data="A" * 4_000_000)) < 2000
    assert 6000 <= tokens(FilePart(data=pdf)) < 6100


@pytest.mark.parametrize(
    "part",
    [
        ImagePart(media_type="image/tiff", data="AAAA"),
        ImagePart(url="file:///a.png"),
        FilePart(media_type="application/zip", data="AAAA"),
        FilePart(data="not base64"),
        QuotePart(text="A quote must be rendered first"),
    ],
)
def test_content_that_no_api_takes_is_refused(part):
    assert refusal(route_for(CHAT), said("user", part)).reason == "unsupported_content"


def test_other_refusals():
    route = route_for(ANTHROPIC)
    assert refusal(evolve(route, api=None)).reason == "invalid_route"
    assert refusal(route_for(CHAT, provider="llama.cpp")).reason == "invalid_route"
    assert refusal(route_for(CHAT, facts={"inputBudgetTokens": 100})).reason == "input_over_budget"
    assert refusal(route, params={"extra_body": {"big": 2**70}}).reason == "unsupported_content"
    for params in (
        {"extra_body": {"messages": []}},
        {"extra_body": {"stream": False}},
        {"extra_body": {"max_tokens": 5}},
        {"effort": "low", "extra_body": {"output_config": {"effort": "high"}}},
        {"thinking": 2000, "max_output_tokens": 2000},
        {"betas": ["a\r\nx: y"]},
    ):
        assert refusal(route, params=params).reason == "invalid_params"


def test_extra_body_joins_the_params():
    params = {"effort": "low", "extra_body": {"output_config": {"format": {"type": "json_schema"}}}}
    assert list(body_of(route_for(ANTHROPIC), params=params)["output_config"]) == ["effort", "format"]
    assert compiled_once(route_for(ANTHROPIC), params=params).ping_body() is None


@pytest.mark.parametrize(
    ("model", "thinking", "sent"),
    [
        ("claude-opus-5", True, {"type": "adaptive"}),
        ("claude-opus-5", False, {"type": "disabled"}),
        ("claude-haiku-4-5", True, {"type": "enabled", "budget_tokens": 4096}),
        ("claude-haiku-4-5", 40_000, {"type": "enabled", "budget_tokens": 40_000}),
    ],
)
def test_thinking(model, thinking, sent):
    body = body_of(route_for(ANTHROPIC, model=model), params={"thinking": thinking})
    assert body["thinking"] == sent and body["max_tokens"] > sent.get("budget_tokens", 0)


def test_addresses_and_headers():
    compiled = compiled_once(route_for(ANTHROPIC), params={"betas": ["b", "a"]})
    assert compiled.url == "https://api.anthropic.com/v1/messages"
    assert (compiled.headers["anthropic-beta"], compiled.headers["anthropic-version"]) == (
        "a,b",
        "2026-10-21",
    )
    assert compiled_once(route_for(ANTHROPIC, base_url="http://h/v1/")).url == "http://h/v1/messages"
    azure = route_for(RESPONSES, base_url="https://h/v1?api-version=1", facts={"key_header": "api-key"})
    assert compiled_once(azure).url == "https://h/v1/responses?api-version=1"
    assert api_named(ANTHROPIC).auth_headers(azure, "k") == {"api-key": "k"}
    assert api_named(ANTHROPIC).auth_headers(route_for(CHAT), "k") == {"authorization": "Bearer k"}
    assert api_named(ANTHROPIC).auth_headers(route_for(CHAT), None) == {}


def test_the_cache_key_is_per_workspace_only_where_it_partitions():
    def keys(route) -> set:
        return {cache_key(route, KERNEL, task_namespace=task, workspace_namespace="w") for task in "ab"}

    (shared,) = keys(route_for(RESPONSES))
    assert shared.startswith("promptfreeze_") and len(shared) <= 64
    assert len(keys(route_for(RESPONSES, model="gpt-5.5"))) == 2
    assert keys(route_for(ANTHROPIC)) == {None}


def test_eligibility():
    assert compiled_once(route_for(ANTHROPIC), kernel=Kernel("Hi")).manifest.eligibility == "below-minimum"
    uncached = compiled_once(route_for(CHAT, facts={"caching": "none"}), **VOLATILE)
    assert uncached.manifest.eligibility == "no-cache" and b"cache" not in uncached.body


def test_what_cannot_be_pinged():
    assert compiled_once(route_for(CHAT)).ping_body() is None
    assert compiled_once(route_for(RESPONSES, model="gpt-5.5")).ping_body() is None
    for params in ({"thinking": 2000}, {"tool_choice": "required"}):
        assert compiled_once(route_for(ANTHROPIC), params=params).ping_body() is None
    assert api_named(RESPONSES).ping({"conversation": "conv_1"}) is None


def test_an_agents_request_becomes_a_ping_and_is_left_as_it_was():
    body = {"messages": [1], "stream": True, "max_tokens": 9}
    assert api_named(ANTHROPIC).ping(body) == {"messages": [1], "max_tokens": 0}
    assert body == {"messages": [1], "stream": True, "max_tokens": 9}
