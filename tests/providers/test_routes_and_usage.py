import pytest

from promptfreeze.core.config import RouteConfig
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze.providers.decode.usage import read_usage
from promptfreeze_protocol.errors import Refusal
from tests.simulator import MODELS


def resolve(provider="anthropic", model="claude-opus-5-5", **fields):
    return resolve_route(RouteConfig(provider=provider, model=model, **fields))


@pytest.mark.parametrize(
    ("fields", "rollout", "verified"),
    [
        ({}, "enabled", True),
        ({"base_url": "https://API.anthropic.com:443/"}, "enabled", True),
        ({"provider": "google", "model": "gemini-4-pro"}, "enabled", True),
        ({"base_url": "https://api.anthropic.com.example.com"}, "observe", False),
        ({"base_url": "https://example.com", "rollout": "enabled"}, "enabled", True),
        ({"provider": "openrouter"}, "observe", False),
        ({"provider": "acme", "model": "unheard-of"}, "observe", False),
    ],
)
def test_only_a_makers_endpoint_starts_enabled(fields, rollout, verified):
    route = resolve(**fields)
    assert (route.rollout, route.verified) == (rollout, verified)


@pytest.mark.parametrize("name", MODELS)
def test_facts_agree_with_the_simulator(name):
    model = MODELS[name]
    facts = resolve("anthropic" if name.startswith("claude") else "openai", name).facts
    assert facts.caching == model.caching.replace("intervals", "implicit")
    assert (facts.min_cached_tokens, facts.binds_reasoning) == (model.minimum, model.binds_thinking)
    assert (facts.thinking == "budget") == ("adaptive" not in model.thinking_modes)


@pytest.mark.parametrize(
    "name",
    ["anthropic/claude-haiku-4.5", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "Claude-Haiku-4-5@2025"],
)
def test_a_resellers_name_finds_the_model(name):
    facts = resolve("openrouter", name).facts
    assert (facts.caching, facts.min_cached_tokens, facts.diagnostics) == ("markers", 4096, False)


def test_defaults_that_depend_on_the_endpoint():
    assert resolve("openai", "gpt-6.1-sol").api == "openai-responses"
    assert resolve("openai", "qwen", base_url="https://example.com/v1").api == "openai-chat"
    assert resolve("bedrock").api is None
    assert resolve("llama.cpp", "claude-opus-5-5", api="anthropic-messages").facts.caching == "implicit"
    hosts = ("localhost:1", "127.0.0.1", "[::1]:1", "example.com")
    assert [resolve(base_url=f"http://{host}").facts.needs_key for host in hosts] == [
        False,
        False,
        False,
        True,
    ]


def test_what_a_model_or_server_lacks():
    assert not resolve("deepseek", "deepseek-v4-flash").facts.takes_pdfs
    assert not resolve("vllm", "qwen").facts.takes_pdfs
    assert [resolve("deepseek", f"deepseek-v4-{size}").facts.takes_images for size in ("flash", "pro")] == [
        True,
        False,
    ]
    assert [resolve("openai", name).facts.encrypts_reasoning for name in ("gpt-5", "gpt-5-chat-latest")] == [
        True,
        False,
    ]


def test_overrides_take_either_spelling_and_touch_no_other_route():
    route = resolve(facts={"ttlSeconds": 60, "caching": "none", "max_markers": 2}, api_key_env="MINE")
    assert (route.facts.ttl_seconds, route.facts.caching, route.facts.max_markers) == (60, "none", 2)
    assert (route.api_key_env, resolve().api_key_env, resolve().facts.ttl_seconds) == (
        "MINE",
        "ANTHROPIC_API_KEY",
        300,
    )


@pytest.mark.parametrize(
    "fields",
    [
        *({"facts": f} for f in ({"ttl": 1}, {"caching": "yes"}, {"look_back": 0}, {"look_back": "3"})),
        {"facts": {"proxy": "http://me:hunter2@example.com"}},
        *(
            {"base_url": url}
            for url in ("", "example.com", "ftp://a", "http://", "http://a:x", "http://[", "http://a/\nb")
        ),
        *(
            {"base_url": url}
            for url in ("https://me:hunter2@example.com", "https://example.com?api_key=hunter2")
        ),
    ],
)
def test_a_bad_route_is_refused_without_repeating_a_secret(fields):
    with pytest.raises(Refusal) as caught:
        resolve(**fields)
    assert caught.value.reason == "invalid_route" and "hunter2" not in caught.value.message


ANTHROPIC = {
    "input_tokens": 10,
    "cache_read_input_tokens": 70,
    "cache_creation_input_tokens": 20,
    "output_tokens": 5,
}
CHAT = {"prompt_tokens": 100, "completion_tokens": 5}
SPLIT = {"cached_tokens": 70, "cache_write_tokens": 20, "cache_write_tokens_details": {"ttl_12h_tokens": 8}}
BEDROCK = {"inputTokens": 10, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20, "outputTokens": 5}
GEMINI = {"promptTokenCount": 100, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}


@pytest.mark.parametrize(
    ("raw", "counts"),
    [
        (ANTHROPIC, (100, 70, 20, None, 5)),
        (ANTHROPIC | {"cache_creation": {"ephemeral_1h_input_tokens": 8}}, (100, 70, 20, 8, 5)),
        (
            ANTHROPIC | {"iterations": [ANTHROPIC | {"type": t} for t in ("compaction", "message")]},
            (100, 70, 20, None, 10),
        ),
        ({"input_tokens": 100, "cache_read_input_tokens": None}, (100, None, None, None, None)),
        ({"input_tokens": 100, "input_tokens_details": SPLIT, "output_tokens": 5}, (100, 70, 20, 8, 5)),
        (CHAT | {"prompt_tokens_details": None}, (100, None, None, None, 5)),
        (CHAT | {"prompt_tokens_details": {"cached_tokens": 0}}, (100, 0, None, None, 5)),
        (
            CHAT | {"prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 90}},
            (100, None, None, None, 5),
        ),
        (
            CHAT | {"prompt_tokens_details": {"cached_tokens": 70, "created_cache_tokens": 20}},
            (100, 70, 20, None, 5),
        ),
        (CHAT | {"prompt_cache_hit_tokens": 70, "prompt_cache_miss_tokens": 30}, (100, 70, None, None, 5)),
        (CHAT | {"total_tokens": 105}, (100, None, None, None, 5)),
        (CHAT | {"total_tokens": 145}, (100, None, None, None, 45)),
        ({"cache_n": 70, "prompt_n": 30, "predicted_n": 5}, (100, 70, None, None, 5)),
        (
            BEDROCK | {"cacheDetails": [{"ttl": "1h", "inputTokens": 8}, {"ttl": "5m", "inputTokens": 12}]},
            (100, 70, 20, 8, 5),
        ),
        ({"inputTokens": 100}, (100, None, None, None, None)),
        (GEMINI | {"cachedContentTokenCount": 70}, (100, 70, None, None, 5)),
        (GEMINI, (100, 0, None, None, 5)),
        ({"prompt_token_count": 100.0, "cached_content_token_count": 70}, (100, 70, None, None, None)),
        (
            {"total_input_tokens": 100, "total_cached_tokens": 70, "total_output_tokens": 5},
            (100, 70, None, None, 5),
        ),
    ],
)
def test_usage(raw, counts):
    u = read_usage(raw)
    assert (
        u.prompt_tokens,
        u.read_tokens,
        u.written_tokens,
        u.long_written_tokens,
        u.output_tokens,
    ) == counts


def test_usage_keeps_what_changes_the_price():
    assert read_usage(CHAT | {"cost": 0.25}).reported_cost == 0.25
    upstream = {"cost": 0.25, "cost_details": {"upstream_inference_cost": 5}}
    assert read_usage(CHAT | upstream | {"is_byok": False}).reported_cost == 0.25
    assert read_usage(CHAT | upstream | {"is_byok": True}).reported_cost == 5.25
    assert read_usage(CHAT | {"cost": 0.25, "is_byok": True}).reported_cost is None
    usage = read_usage(ANTHROPIC | {"speed": "fast", "inference_geo": "us", "service_tier": "batch"})
    assert (usage.speed, usage.inference_geo, usage.service_tier) == ("fast", "us", "batch")


@pytest.mark.parametrize(
    "raw",
    [
        {},
        {"usage": CHAT},
        *({"prompt_tokens": count} for count in (-1, 1.5, "7", True, 1e30, float("nan"), [])),
        CHAT | {"prompt_tokens_details": {"cached_tokens": 101}},
    ],
)
def test_nonsense_usage_is_refused(raw):
    with pytest.raises(Refusal) as caught:
        read_usage(raw)
    assert caught.value.reason == "invalid_params"


def test_a_makers_key_variable_is_not_offered_to_a_third_party():
    def variable(base_url):
        return resolve_route(RouteConfig(provider="anthropic", model="m", base_url=base_url)).api_key_env

    assert variable(None) == variable("https://api.anthropic.com") == "ANTHROPIC_API_KEY"
    assert variable("https://reseller.example") is None
