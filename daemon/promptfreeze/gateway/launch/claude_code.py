"""Claude Code: `ANTHROPIC_BASE_URL`, over which the `env` of its settings files wins."""

from pathlib import Path
from typing import Any

import orjson

from promptfreeze.gateway.proxy.upstream import ANTHROPIC

from .command import Launch, Unobservable, text_of, up_to_repository
from .standard import keep_savings

_BASE_URL = "ANTHROPIC_BASE_URL"
_NETWORK_SETTINGS = {
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NODE_TLS_REJECT_UNAUTHORIZED",
}
_MANAGED_FOLDERS = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "C:/Program Files/ClaudeCode",
)


async def point(launch: Launch) -> None:
    launch.hint = "It may have made none, or use Bedrock, Vertex or Foundry, which have other endpoints."
    given = launch.option("--settings")
    own = _variables(launch.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")
    others: dict[str, Any] = {}
    places: list[Path | str] = [*_project_and_managed_files(launch), *([given] if given else [])]
    for place in places:
        others |= (variables := _variables(place))
        # Claude Code asks before it trusts a project's settings, and a gateway would not.
        if _BASE_URL in variables:
            where = place if isinstance(place, Path) else "--settings"
            raise Unobservable(f"{_BASE_URL} is set in {where}. Move it to the environment to observe it.")
    if names := _NETWORK_SETTINGS.intersection(map(str.upper, own | others)):
        raise Unobservable(f"{min(names)} is set in Claude Code's settings. Move it to the environment.")
    effective = launch.environment | own | others
    if effective.get("CLAUDE_CODE_CLIENT_CERT"):
        raise Unobservable("Claude Code uses a client certificate, which the gateway cannot present.")
    if given and _BASE_URL in own:
        raise Unobservable(f"{_BASE_URL} in settings.json cannot be overridden beside your own --settings.")
    upstream = str(effective.get(_BASE_URL) or ANTHROPIC)
    launch.environment[_BASE_URL] = address = await launch.gateway_to(upstream)
    if _BASE_URL in own:
        launch.command[1:1] = ["--settings", orjson.dumps({"env": {_BASE_URL: address}}).decode()]
    keep_savings(launch, upstream, effective)


def _project_and_managed_files(launch: Launch) -> list[Path]:
    folders = [each / ".claude" for each in up_to_repository(launch.workspace) if each != Path.home()]
    project = [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
    return [*project, *(Path(folder, "managed-settings.json") for folder in _MANAGED_FOLDERS)]


def _variables(place: Path | str) -> dict[str, Any]:
    """The `env` of a settings file, or of settings given as JSON."""
    is_json = isinstance(place, str) and place.lstrip().startswith("{")
    text = str(place) if is_json else text_of(Path(place))
    try:
        return dict(orjson.loads(text.strip() or "{}").get("env") or {})
    except (ValueError, TypeError, AttributeError):
        raise Unobservable(f"{'--settings' if is_json else place} is not a JSON object.") from None
