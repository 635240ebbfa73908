"""Codex: a `-c` override of the base URL of the provider that its config selects."""

import tomllib
from pathlib import Path
from typing import Any

from promptfreeze.gateway.proxy.upstream import OPENAI

from .command import Launch, Unobservable, WouldLose, text_of

_CHATGPT = "https://chatgpt.com/backend-api/codex"
_SYSTEM_FOLDER = Path("/etc/codex")


async def point(launch: Launch) -> None:
    launch.hint = "It may have made none, or have attached to an app server that runs elsewhere."
    launch.work_in(launch.option("-C", "--cd"))
    if "--oss" in launch.command:
        raise Unobservable("With --oss, Codex picks its endpoint itself. Configure it as a model provider.")
    config = _config(launch)
    _check_shared_server(launch, config)
    provider = config.get("model_provider", "openai")
    if not isinstance(provider, str):
        raise Unobservable("Codex's model_provider is not text.")
    if provider == "openai":
        key = "openai_base_url"
        upstream = config.get(key) or await _built_in_endpoint(launch, config)
    else:
        key = f"model_providers.{provider}.base_url"
        upstream = config.get(key)
        # A signed request is only valid for its host, and Codex tells Azure by its host.
        is_signed = any(name.startswith(f"model_providers.{provider}.aws") for name in config)
        is_unnamed_azure = "azure" in str(upstream) and _name(config, provider) != "azure"
        if not upstream or "." in provider or is_signed or is_unnamed_azure:
            raise Unobservable(f"Codex's provider {provider} has no base URL that can be replaced.")
    override = ["-c", f'{key}="{await launch.gateway_to(str(upstream))}"']
    # The last override wins, and those after a subcommand replace those before it.
    after = max((index for index, _ in launch.options("-c", "--config")), default=0) + 1
    launch.command[after:after] = override


def _check_shared_server(launch: Launch, config: dict[str, Any]) -> None:
    """With any override, a session runs apart from the server on which the others live on and are shared."""
    if word := launch.first_of("remote-control", "daemon", "agents", "queue", "--remote"):
        raise WouldLose(f"With {word}, Codex works in a server that outlives the gateway.")
    runs_alone = launch.first_of("exec", "e", "review", "app-server", "mcp-server", "--no-daemon")
    socket = launch.folder("CODEX_HOME", ".codex") / "app-server-control" / "app-server-control.sock"
    has_server = config.get("features.daemon_auto_start", True) or socket.exists()
    if has_server and not (runs_alone or launch.options("-c", "--config")):
        raise WouldLose(
            "Behind a gateway, Codex loses its shared background server. To give that up, add --no-daemon."
        )


def _name(config: dict[str, Any], provider: str) -> str:
    return str(config.get(f"model_providers.{provider}.name")).lower()


async def _built_in_endpoint(launch: Launch, config: dict[str, Any]) -> str:
    if launch.environment.get("OPENAI_BASE_URL"):
        raise Unobservable("Only some versions of Codex obey OPENAI_BASE_URL. Set openai_base_url instead.")
    if launch.environment.get("CODEX_API_KEY") and {"exec", "e"}.intersection(launch.command):
        return OPENAI
    answer = await launch.ask("login", "status")
    status = answer.stdout + answer.stderr
    if "using an API key" in status or "API key configured" in status:
        return OPENAI
    if "using ChatGPT" in status and "chatgpt_base_url" not in config:
        return _CHATGPT
    raise Unobservable("Codex's endpoint is only known for a login with an API key or ChatGPT.")


def _config(launch: Launch) -> dict[str, Any]:
    """By dotted key. Codex lets no project's config choose a provider."""
    home, profile = launch.folder("CODEX_HOME", ".codex"), launch.option("-p", "--profile")
    own = [home / "config.toml", *([home / f"{profile}.config.toml"] if profile else [])]
    config: dict[str, Any] = {}
    for path in [_SYSTEM_FOLDER / "config.toml", *([] if "--ignore-user-config" in launch.command else own)]:
        try:
            config |= _flattened(tomllib.loads(text_of(path)))
        except tomllib.TOMLDecodeError:
            raise Unobservable(f"{path} is not valid TOML.") from None
    # Older versions keep profiles in the one file.
    prefix = f"profiles.{profile or config.get('profile')}."
    config |= {key.removeprefix(prefix): value for key, value in config.items() if key.startswith(prefix)}
    for _, override in launch.options("-c", "--config"):
        key, _, text = override.partition("=")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        config |= _flattened({key.strip(): value})
    return config


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
