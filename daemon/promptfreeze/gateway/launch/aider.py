"""Aider: LiteLLM's variables, and its own option for an OpenAI-compatible endpoint."""

from pathlib import Path

from promptfreeze.adapters.agent_settings import up_to_repository
from promptfreeze.gateway.proxy.upstream import ANTHROPIC, OPENAI

from .command import Launch, Unobservable, is_off, table, text_of
from .standard import point_variables

_OPTION = "openai-api-base"


async def point(launch: Launch) -> None:
    import yaml

    launch.hint = "It may have made none, or use a provider other than Anthropic's and OpenAI's APIs."
    folders = [Path.home(), up_to_repository(launch.workspace)[-1], launch.workspace]
    named = launch.option("-c", "--config")
    configs = [Path(named)] if named else [folder / ".aider.conf.yml" for folder in folders]
    config: dict[str, object] = {}
    for path in configs:
        try:
            config |= table(yaml.safe_load(text_of(path)), str(path))
        except (yaml.YAMLError, ValueError):
            raise Unobservable(f"{path} is not valid YAML.") from None

    def setting(name: str) -> str | None:
        variable = f"AIDER_{name.upper().replace('-', '_')}"
        value = launch.option(f"--{name}") or launch.environment.get(variable) or config.get(name)
        return None if value in (None, "") else str(value)

    launch.skips_tls_checks = "--no-verify-ssl" in launch.command or is_off(setting("verify-ssl"))
    env_files = [*(folder / ".env" for folder in folders), Path(setting("env-file") or ".env")]
    settings = {str(path): text_of(path) for path in env_files}
    settings["Aider's set-env"] = f"{launch.options('--set-env')} {setting('set-env')}"
    await point_variables(launch, ANTHROPIC, settings)
    if any(f"AIDER_{_OPTION.upper().replace('-', '_')}" in text for text in settings.values()):
        raise Unobservable(f"Aider's {_OPTION} is set in a .env file. Move it to the environment.")
    if upstream := setting(_OPTION):
        launch.command.insert(launch.end_of_options, f"--{_OPTION}={await launch.gateway_to(upstream)}")
    else:
        await point_variables(launch, OPENAI, settings)
