"""A request's cache settings as they may be stored and shown: plain values as they are, others hashed."""

import re

import orjson

from promptfreeze.core.hashing import digest
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RequestParams

from .raw_request import BETAS, cache_settings

_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)
_SHOWN_VALUE = re.compile(r"[\w.:,/-]{1,200}", re.ASCII)
_BETA_LISTS = (BETAS, "betas")
_PRIVATE_SETTINGS = ("prompt_cache_key", "cache_salt")
# Neither the default spelled out, nor how reasoning is shown, changes the prompt.
_DEFAULTS = {
    "parallel_tool_calls": (True,),
    "service_tier": ("auto", "default"),
    "speed": ("standard",),
    "tool_choice": ("auto",),
    "tool_choice.type": ("auto",),
    "tool_choice.disable_parallel_tool_use": (False,),
}
_HARMLESS = ("reasoning.summary", "thinking.display", "thinking.block_binding")


def shown_settings(settings: JsonObject) -> dict[str, str]:
    flat: JsonObject = {}
    for name, value in settings.items():
        if name in _BETA_LISTS:
            value = dict.fromkeys(value, "on")
        is_group = isinstance(value, dict) and all(map(_NAME.fullmatch, value))
        flat |= {f"{name}.{key}": each for key, each in value.items()} if is_group else {name: value}
    return {
        name: _shown(name, value)
        for name, value in flat.items()
        if value is not None and name not in _HARMLESS and value not in _DEFAULTS.get(name, ())
    }


def shown_params(params: RequestParams) -> dict[str, str]:
    """Of a request that we compile."""
    own = params.model_dump(exclude={"max_output_tokens", "extra_body"}, by_alias=False)
    return shown_settings(
        cache_settings(params.extra_body or {})
        | {name: value for name, value in own.items() if value is not None}
        | {"betas": params.betas or ()}
    )


def _shown(name: str, value: object) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    text = value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    is_plain = name not in _PRIVATE_SETTINGS and _SHOWN_VALUE.fullmatch(text)
    return text if is_plain else f"#{digest(text)[:6]}"
