"""OpenCode: `OPENCODE_CONFIG_CONTENT`, which it merges over all of its config files."""

import os
from itertools import pairwise
from typing import Any

import orjson

from promptfreeze.gateway.proxy.upstream import ANTHROPIC, OPENAI

from .command import Launch, Unobservable, json_table, table

_CONTENT = "OPENCODE_CONFIG_CONTENT"
# Each one's base URL, and the variable from which its SDK would take another.
_BUILT_IN = {
    "anthropic": (f"{ANTHROPIC}/v1", "ANTHROPIC_BASE_URL"),
    "openai": (OPENAI, "OPENAI_BASE_URL"),
    "openrouter": ("https://openrouter.ai/api/v1", ""),
    "deepseek": ("https://api.deepseek.com", ""),
}
_OPTIONS_WITH_VALUES = ("-m", "--model", "-s", "--session", "--agent", "--prompt", "--port", "--log-level")
# Others speak an unknown API, or sign their requests for one host.
_PLAIN_SDKS = ("@ai-sdk/anthropic", "@ai-sdk/openai", "@ai-sdk/openai-compatible")


async def point(launch: Launch) -> None:
    launch.hint = (
        f"It may have made none. Only the providers {', '.join(_BUILT_IN)} and those with a baseURL in its "
        "config are observed, and no ChatGPT login."
    )
    launch.work_in(launch.option("--dir") or _project(launch))
    content = json_table(launch.environment.get(_CONTENT, ""), _CONTENT)
    config = json_table((await launch.ask("debug", "config")).stdout, "The output of `opencode debug config`")
    providers = table(config.get("provider"), "OpenCode's `provider`")
    # A provider that the config names is offered to the user, so only those in use may be named.
    model = launch.option("-m", "--model") or config.get("model")
    models = [str(model)] if model else (await launch.ask("models")).stdout.split()
    for name in sorted({*providers, *(each.partition("/")[0] for each in models)}):
        try:
            if upstream := _base_url(launch, name, table(providers.get(name), "Its config")):
                address = await launch.gateway_to(upstream)
                options = content
                for key in ("provider", name, "options"):
                    options[key] = table(options.get(key), f"`{key}` in {_CONTENT}")
                    options = options[key]
                options["baseURL"] = address
                launch.environment[_CONTENT] = orjson.dumps(content).decode()
        except Unobservable as cause:
            launch.notes.append(f"Provider {name}: {cause}")


def _project(launch: Launch) -> str | None:
    """`opencode [project]` takes a folder where a subcommand may stand."""
    words = [word for before, word in pairwise(launch.command) if before not in _OPTIONS_WITH_VALUES]
    first = next((word for word in words if not word.startswith("-")), None)
    return first if first and first != "run" and os.path.isdir(launch.workspace / first) else None


def _base_url(launch: Launch, name: str, provider: dict[str, Any]) -> str | None:
    default, variable = _BUILT_IN.get(name, (None, ""))
    if not (provider["npm"] in _PLAIN_SDKS if "npm" in provider else default):
        return None
    configured = table(provider.get("options"), "Its `options`").get("baseURL")
    models = table(provider.get("models"), "Its `models`").values()
    if not configured and any("provider" in table(model, "One of its models") for model in models):
        raise Unobservable("Its models have endpoints of their own.")
    url = configured or provider.get("api") or launch.environment.get(variable) or default
    if not isinstance(url, str | None):
        raise Unobservable("Its base URL is not text.")
    if url and ("${" in url or "***" in url):
        raise Unobservable("Its base URL holds a variable or a secret.")
    return url
