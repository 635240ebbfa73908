"""Claude Code: `ANTHROPIC_BASE_URL`, over which the `env` of its settings files wins."""

from pathlib import Path
from typing import Any

import orjson

from promptfreeze.adapters.agent_settings import claude_code_files
from promptfreeze.gateway.proxy.upstream import ANTHROPIC

from .claude_policy import check_account, folder_of
from .command import Launch, Unobservable, WouldLose, is_off, json_table, table, text_of
from .standard import is_direct, keep_savings

_BASE_URL = "ANTHROPIC_BASE_URL"
_NETWORK_SETTINGS = {
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NODE_TLS_REJECT_UNAUTHORIZED",
}
_IN_THE_BACKGROUND = ("--bg", "--background", "agents", "attach", "respawn", "daemon")
_THROUGH_CLAUDE_AI = (
    *("remote-control", "rc", "--remote-control", "--rc"),
    *("--cloud", "--remote", "--teleport", "--channels", "ultrareview"),
)
_CLOUD_PROVIDERS = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS")
_NO_BACKGROUND = "CLAUDE_CODE_DISABLE_AGENT_VIEW"


async def point(launch: Launch) -> None:
    if word := launch.first_of(*_IN_THE_BACKGROUND):
        raise WouldLose(f"With {word}, Claude Code works in a process of its own, which outlives this run.")
    if word := launch.first_of(*_THROUGH_CLAUDE_AI):
        raise WouldLose(f"{word} needs Claude Code's direct connection.")
    given = launch.option("--settings")
    own = _variables(folder_of(launch) / "settings.json")
    others: dict[str, Any] = {}
    places: list[Path | str] = [*claude_code_files(launch.workspace), *([given] if given else [])]
    for place in places:
        others |= (variables := _variables(place))
        # Claude Code asks before it trusts a project's settings, and a gateway would not.
        if _BASE_URL in variables:
            where = place if isinstance(place, Path) else "--settings"
            raise Unobservable(f"{_BASE_URL} is set in {where}. Move it to the environment to observe it.")
    if names := _NETWORK_SETTINGS.intersection(map(str.upper, own | others)):
        raise Unobservable(f"{min(names)} is set in Claude Code's settings. Move it to the environment.")
    effective = launch.environment | own | others
    for name in (f"CLAUDE_CODE_USE_{provider}" for provider in _CLOUD_PROVIDERS):
        if not is_off(effective.get(name) or 0):
            raise WouldLose(f"With {name}, Claude Code talks to a cloud provider's own endpoint.")
    if effective.get("CLAUDE_CODE_CLIENT_CERT"):
        raise Unobservable("Claude Code uses a client certificate, which the gateway cannot present.")
    if given and _BASE_URL in own:
        raise Unobservable(f"{_BASE_URL} in settings.json cannot be overridden beside your own --settings.")
    upstream = str(effective.get(_BASE_URL) or ANTHROPIC)
    is_interactive = not launch.first_of("-p", "--print")
    if is_interactive and is_off(effective.get(_NO_BACKGROUND) or 0):
        _check_background(launch, upstream, by_option=_BASE_URL in own)
    if is_direct(upstream):
        await check_account(launch, is_interactive=is_interactive)
    launch.environment[_BASE_URL] = address = await launch.gateway_to(upstream)
    if _BASE_URL in own:
        launch.command[1:1] = ["--settings", orjson.dumps({"env": {_BASE_URL: address}}).decode()]
    keep_savings(launch, upstream, effective)


def _check_background(launch: Launch, upstream: str, *, by_option: bool) -> None:
    """`/background` may be typed at any time. In these cases, the gateway cannot stay for it."""
    way_out = f"To give up /background, set {_NO_BACKGROUND}=1."
    if by_option:
        raise WouldLose(
            f"{_BASE_URL} is set in settings.json, and a background session would keep the gateway's "
            f"address in its place for good. {way_out}"
        )
    # A supervisor passes on only the base URL that it was started with, and else none.
    if not is_direct(upstream) and _has_supervisor(launch):
        raise WouldLose(
            f"Claude Code's background service is running, and would drop your {_BASE_URL}. {way_out}"
        )


def _has_supervisor(launch: Launch) -> bool:
    import psutil

    roster = folder_of(launch) / "daemon" / "roster.json"
    pid = json_table(text_of(roster), str(roster)).get("supervisorPid")
    return isinstance(pid, int) and pid > 0 and psutil.pid_exists(pid)


def _variables(place: Path | str) -> dict[str, Any]:
    """The `env` of a settings file, or of settings given as JSON."""
    is_json = isinstance(place, str) and place.lstrip().startswith("{")
    text, where = (str(place), "--settings") if is_json else (text_of(Path(place)), str(place))
    return table(json_table(text, where).get("env"), f"`env` in {where}")
