"""Any program that reads the base-URL variables of the makers' SDKs or of LiteLLM."""

import re
from collections.abc import Container, Mapping

from promptfreeze.gateway.proxy.upstream import ANTHROPIC, OPENAI

from .claude_policy import check_stored_policy
from .command import Launch, Unobservable, text_of

VARIABLES = {
    ANTHROPIC: ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    OPENAI: ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}
# Claude Code turns these off behind any base URL but Anthropic's, unless told otherwise.
_KEPT_ON = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}


async def point(launch: Launch) -> None:
    launch.hint = (
        "It may have made none, or may not read ANTHROPIC_BASE_URL or OPENAI_BASE_URL. Name a known agent "
        "with --agent, or give the address of `promptfreeze gateway` to the agent's own setting."
    )
    folders = (launch.workspace, *launch.workspace.parents)
    files = [folder / name for folder in folders for name in (".env", ".env.local")]
    settings = {str(path): text_of(path) for path in files}
    before = dict(launch.environment)
    await _point_or_guess(launch, OPENAI, settings)
    # The program may start Claude Code, or be built on it.
    if is_direct(before.get("ANTHROPIC_BASE_URL") or ANTHROPIC):
        check_stored_policy(launch)
    await _point_or_guess(launch, ANTHROPIC, settings)
    if launch.environment.get("ANTHROPIC_BASE_URL") != before.get("ANTHROPIC_BASE_URL"):
        keep_savings(launch, before.get("ANTHROPIC_BASE_URL") or ANTHROPIC, before)


async def _point_or_guess(launch: Launch, maker: str, settings: Mapping[str, str]) -> None:
    def is_set() -> bool:
        return any(launch.environment.get(name) for name in VARIABLES[maker])

    was_set = is_set()
    await point_variables(launch, maker, settings)
    if is_set() and not was_set:
        launch.guessed.append(maker)


def is_direct(upstream: str) -> bool:
    return re.fullmatch(rf"{re.escape(ANTHROPIC)}(:443)?(/.*)?", upstream.strip().lower()) is not None


def keep_savings(launch: Launch, upstream: str, chosen: Container[str]) -> None:
    """`chosen` names the variables that the user has set."""
    if is_direct(upstream):
        launch.environment |= {name: value for name, value in _KEPT_ON.items() if name not in chosen}


async def point_variables(launch: Launch, maker: str, settings: Mapping[str, str]) -> None:
    """`settings` has the text of each other place from which the program may set these variables."""
    names = VARIABLES[maker]
    try:
        # Ours could win over that one, and send a reseller's key to the maker.
        for place, text in settings.items():
            if found := re.search(rf"^[^#\n]*\b({'|'.join(names)}) *=", text, re.MULTILINE):
                raise Unobservable(f"{found[1]} is set in {place}. Move it to the environment to observe it.")
        chosen = {name: url for name in names if (url := launch.environment.get(name))}
        upstreams = chosen or dict.fromkeys(names, maker)
        launch.environment |= {name: await launch.gateway_to(url) for name, url in upstreams.items()}
    except Unobservable as cause:
        launch.notes.append(str(cause))
