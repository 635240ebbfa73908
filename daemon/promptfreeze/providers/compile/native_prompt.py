"""The start of a request in an API's own shape, for a host that adds the history itself."""

import orjson
from attrs import evolve

from promptfreeze.core.request import Kernel, RequestSpec
from promptfreeze.core.routes import Route
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze.providers.raw_request import BETAS, without
from promptfreeze_protocol.models.inputs import ApiFormat, RouteSpec
from promptfreeze_protocol.models.tasks import NativePrompt

from .compiler import Compiler

# How the answer comes, and whether the provider keeps it, is the host's to choose.
_HOSTS_OWN = ("stream", "stream_options", "diagnostics", "store", "include")
_ANY_MODEL = "unnamed"


def route_speaking(api: ApiFormat, route: Route | None) -> Route:
    """A task with no route gets what every model of the API's maker takes."""
    if route is None:
        return resolve_route(RouteSpec(provider=api_named(api).maker, model=_ANY_MODEL, api=api))
    facts = route.facts if route.api == api else api_named(api).usable_facts(route.facts)
    return evolve(route, api=api, facts=facts, base_url=route.base_url or "https://unused.invalid")


def native_prompt(kernel: Kernel, spec: RequestSpec) -> NativePrompt:
    """It is a compiled request with no history, so that it holds what `generate` would send."""
    compiled, route, params = Compiler().compile(kernel, (), spec), spec.route, spec.params
    body = orjson.loads(compiled.body)
    messages = body.pop("messages" if "messages" in body else "input")
    left_out = [name for name in _HOSTS_OWN if name not in (params.extra_body or {})]
    if not params.max_output_tokens:
        left_out.append("max_tokens")
    if route.model == _ANY_MODEL:
        left_out.append("model")
    fields = without(body, *left_out)
    # It marks the end of whatever history follows. Bedrock refuses it.
    is_bedrock = "bedrock" in f"{route.provider} {route.base_url}"
    if "system" in fields and compiled.manifest.markers and not is_bedrock:
        fields["cache_control"] = {"type": "ephemeral"}
    headers = {name: value for name, value in compiled.headers.items() if name == BETAS}
    return NativePrompt(fields=fields, messages=messages, headers=headers)
