"""What the compiler and the gateway must agree on, and what stored conversations rely on."""

import subprocess
import sys
from functools import reduce
from operator import getitem
from typing import get_args

import orjson
import pytest

from promptfreeze.observe.fingerprint import read_prompt
from promptfreeze.providers.apis import PATH_ENDINGS, api_named, api_of
from promptfreeze.providers.compile.content import estimated_tokens
from promptfreeze_protocol.models.inputs import ApiFormat
from promptfreeze_protocol.models.parts import ImagePart

from .conversation import compiled_once, route_for

MESSAGES = api_named("anthropic-messages")
BODY = {
    "model": "m",
    "tools": [{"name": "read"}, {"name": "later", "defer_loading": True}],
    "system": "Be brief.",
    "thinking": {"type": "adaptive"},
    "metadata": {"user_id": "u"},
    "messages": [{"role": "user", "content": [{"type": "image", "source": {"data": "AAAA" * 250_000}}]}],
}


@pytest.mark.parametrize("name", get_args(ApiFormat))
def test_a_url_leads_back_to_its_api_and_base(name):
    url = api_named(name).url("https://example.com/x?version=2")
    assert (api_of(url), api_named(name).base_url_of(url)) == (name, "https://example.com/x")
    assert set(PATH_ENDINGS) == set(get_args(ApiFormat))


def test_the_table_loads_no_api():
    code = "import sys, promptfreeze.providers.apis; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("betas", "released"),
    [
        ("", ["ed946e00d82719d1", "b1cc2ec6cf9f703c", "eb42ea9de55d6c0a", "760d2080b650b763"]),
        ("b, a", ["ed946e00d82719d1", "b1cc2ec6cf9f703c", "eb42ea9de55d6c0a", "5def8d9d29f9647b"]),
    ],
)
def test_hashes_are_those_that_the_first_release_stored(betas, released):
    seen = read_prompt(MESSAGES.read_request(BODY, {"anthropic-beta": betas})).outline
    assert [seen.tools.hash, seen.system.hash, seen.messages[0].hash, seen.params_hash] == released


def test_an_image_has_one_size_whoever_sends_it():
    compiled = estimated_tokens(ImagePart(media_type="image/png", data="AAAA" * 250_000))
    assert read_prompt(MESSAGES.read_request(BODY, {})).outline.messages[0].tokens == pytest.approx(
        compiled, abs=10
    )


def test_each_part_says_where_it_is():
    body = {
        "instructions": "One.",
        "input": [
            {"type": "additional_tools", "tools": [{"name": "read"}]},
            {"role": "developer", "content": [{"type": "input_text", "text": "Two."}]},
            {"role": "user", "content": "Hi"},
            {"role": "developer", "content": "Late."},
        ],
    }
    request = api_named("openai-responses").read_request(body, {})
    assert [len(request.tools), len(request.system), len(request.messages)] == [1, 2, 2]
    for path, value in [*request.tools, *request.system, *request.messages]:
        assert reduce(getitem, path, body) is value


@pytest.mark.parametrize("field", [{"compaction": {}}, {"thread": {"type": "continue"}}])
def test_a_request_that_changes_the_history_is_not_pinged(field):
    assert MESSAGES.ping(BODY)
    assert MESSAGES.ping(BODY | field) is None


@pytest.mark.parametrize("api", PATH_ENDINGS)
@pytest.mark.parametrize(
    ("field", "costs_a_miss"), [("metadata", False), ("service_tier", True), ("cache_salt", True)]
)
def test_the_compiler_and_the_gateway_agree_on_what_costs_a_miss(api, field, costs_a_miss):
    requests = [compiled_once(route_for(api), params={"extra_body": extra}) for extra in (None, {field: "a"})]
    seen = [
        read_prompt(api_named(api).read_request(orjson.loads(each.body), {})).outline for each in requests
    ]
    assert (requests[0].manifest.params_hash != requests[1].manifest.params_hash) == costs_a_miss
    assert (seen[0].params_hash != seen[1].params_hash) == costs_a_miss


def test_a_thread_keeps_the_settings_hash_that_the_first_release_gave_it():
    released = "5cb29c58f3cb1bc57cb2f7c8558961c21302b4a47cab59d2fd2d03e2a579d855"
    params = {"effort": "low", "extra_body": {"metadata": {"user_id": "u"}}}
    compiled = compiled_once(route_for("openai-chat"), params=params, previous_params_hash=released)
    assert compiled.manifest.params_hash == released
