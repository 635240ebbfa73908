"""What Claude Code only has on a direct connection: its organisation's policy, and Remote Control."""

import re
from pathlib import Path

from .command import Launch, WouldLose, json_table, table, text_of

_SETTINGS, _LIMITS = "remote-settings.json", "policy-limits.json"
_ASKING_SECONDS = 30
_PERSONAL_PLANS = ("pro", "max")
_POLICY = "Your organisation sets a policy for Claude Code, which ignores it behind a gateway."


def folder_of(launch: Launch) -> Path:
    return launch.folder("CLAUDE_CONFIG_DIR", ".claude")


def check_stored_policy(launch: Launch) -> None:
    """By the copies that Claude Code keeps of what it fetched last."""
    settings, limits = (
        json_table(text_of(path), str(path))
        for path in (folder_of(launch) / name for name in (_SETTINGS, _LIMITS))
    )
    restrictions = table(limits.get("restrictions"), f"`restrictions` in {_LIMITS}").values()
    is_restricted = any(
        not table(each, f"A restriction in {_LIMITS}").get("allowed") for each in restrictions
    )
    if settings or is_restricted or limits.get("compliance_taints") or limits.get("monitoring_notice"):
        raise WouldLose(_POLICY)


async def check_account(launch: Launch, *, is_interactive: bool) -> None:
    check_stored_policy(launch)
    answer = await launch.ask("auth", "status", seconds=_ASKING_SECONDS)
    login = json_table(answer.stdout, "The output of `claude auth status`")
    if not login.get("loggedIn"):
        raise WouldLose("Claude Code is not logged in, so it cannot tell yet whether a policy applies.")
    if is_interactive and login.get("authMethod") == "claude.ai":
        raise WouldLose("Behind a gateway, a claude.ai login loses Remote Control.")
    if login.get("subscriptionType") in _PERSONAL_PLANS:
        return
    # The copies lack a new policy, and one that the user has yet to approve. This command fetches them.
    report = (await launch.ask("doctor", seconds=_ASKING_SECONDS)).stdout
    check_stored_policy(launch)
    if re.search(r"Managed settings \(remote\): loaded", report):
        raise WouldLose(_POLICY)
    if not re.search(r"Managed settings \(remote\): (none configured|not fetched)", report):
        raise WouldLose(
            "`claude doctor` could not tell whether your organisation sets a policy, which Claude Code "
            "would ignore behind a gateway."
        )
