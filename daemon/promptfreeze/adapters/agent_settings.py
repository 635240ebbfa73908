"""The settings files that win over a user's own: a project's, and an organisation's."""

from pathlib import Path

MANAGED_FOLDERS = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "C:/Program Files/ClaudeCode",
)


def up_to_repository(folder: Path) -> list[Path]:
    """The folder and, if it is in a repository, its parents as far as that one's root."""
    folders = [folder, *folder.parents]
    return folders[: 1 + next((at for at, each in enumerate(folders) if (each / ".git").exists()), 0)]


def claude_code_files(workspace: Path) -> list[Path]:
    """Within a folder, a later one wins. An organisation's come last."""
    folders = [each / ".claude" for each in up_to_repository(workspace) if each != Path.home()]
    project = [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
    patterns = ("managed-settings.json", "managed-settings.d/*.json")
    return project + [
        path for each in MANAGED_FOLDERS for name in patterns for path in sorted(Path(each).glob(name))
    ]


def opencode_files(workspace: Path) -> list[Path]:
    """A later one wins."""
    folders = up_to_repository(workspace)[::-1]
    folders += [each / ".opencode" for each in folders]
    return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
