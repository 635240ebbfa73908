"""Where agent products keep their rules, skills, workflows and subagents."""

from typing import Literal

from attrs import frozen

from .sources import SourceKind

Dialect = Literal[
    "plain", "claude", "cline", "cursor", "trigger", "copilot", "kiro", "continue", "toml", "yaml", "roomodes"
]
SKILL_FILE = "SKILL.md"
MODE = "{mode}"


@frozen
class Convention:
    """One place that a product reads."""

    name: str
    kind: SourceKind
    path: str
    """From the workspace, or from the home folder after `~/`. It may end in `{mode}`."""
    suffixes: tuple[str, ...] = ()
    """Makes `path` a folder, searched for files with these endings."""
    dialect: Dialect = "plain"
    """How a file says when it loads and what it is called."""
    imports: bool = False
    hides_comments: bool = False
    nested: bool = False
    """Also applies in subfolders, to the paths below them."""
    hidden_by: str | None = None
    """A file beside this one that takes its place, even when empty."""
    other_folders: tuple[str, ...] = ()
    """Subfolders that hold something else."""

    @property
    def in_home(self) -> bool:
        return self.path.startswith("~/")

    @property
    def is_folder(self) -> bool:
        return bool(self.suffixes) or self.kind == "skill"


_MD = (".md",)
_TEXT = (".md", ".txt")
_ROO = (".md", ".txt", ".xml")
_NOT_CLINE_RULES = ("workflows", "hooks", "skills")

# The order is the prompt's: the user's own files, then the shared standard, then each product's.
CONVENTIONS: tuple[Convention, ...] = (
    Convention("agents-home", "rule", "~/.agents/AGENTS.md"),
    Convention("codex-home", "rule", "~/.codex/AGENTS.override.md"),
    Convention("codex-home", "rule", "~/.codex/AGENTS.md", hidden_by="AGENTS.override.md"),
    Convention("opencode-home", "rule", "~/.config/opencode/AGENTS.md"),
    Convention("claude-home", "rule", "~/.claude/CLAUDE.md", imports=True, hides_comments=True),
    Convention("claude-home", "rule", "~/.claude/rules", _MD, "claude", imports=True, hides_comments=True),
    Convention("gemini-home", "rule", "~/.gemini/GEMINI.md", imports=True),
    Convention("cline-home", "rule", "~/Documents/Cline/Rules", _TEXT, "cline"),
    Convention("cline-home", "rule", "~/.cline/rules", _TEXT, "cline"),
    Convention("agents", "rule", "AGENTS.override.md", nested=True),
    Convention("agents", "rule", "AGENTS.md", nested=True, hidden_by="AGENTS.override.md"),
    Convention("agents", "rule", "AGENTS.local.md"),
    Convention("agents", "rule", ".agents/rules", _MD, "trigger"),
    Convention("agents", "rule", ".agent/rules", _MD, "trigger"),
    Convention("claude", "rule", "CLAUDE.md", imports=True, hides_comments=True, nested=True),
    Convention("claude", "rule", ".claude/CLAUDE.md", imports=True, hides_comments=True),
    Convention("claude", "rule", "CLAUDE.local.md", imports=True, hides_comments=True, nested=True),
    Convention("claude", "rule", ".claude/rules", _MD, "claude", imports=True, hides_comments=True),
    Convention("gemini", "rule", "GEMINI.md", imports=True, nested=True),
    Convention("cursor", "rule", ".cursorrules"),
    Convention("cursor", "rule", ".cursor/rules", (".mdc",), "cursor"),
    Convention("cline", "rule", ".clinerules", dialect="cline"),
    Convention("cline", "rule", ".clinerules", _TEXT, "cline", other_folders=_NOT_CLINE_RULES),
    Convention("cline", "rule", ".cline/rules", _TEXT, "cline"),
    Convention("windsurf", "rule", ".windsurfrules"),
    Convention("windsurf", "rule", ".windsurf/rules", _MD, "trigger"),
    Convention("devin", "rule", ".devin/rules", _MD, "trigger"),
    Convention("copilot", "rule", ".github/copilot-instructions.md"),
    Convention("copilot", "rule", ".github/instructions", (".instructions.md",), "copilot"),
    Convention("roo", "rule", ".roorules"),
    Convention("roo", "rule", ".roo/rules", _ROO),
    Convention("roo", "rule", ".roo/rules-{mode}", _ROO),
    Convention("kilo", "rule", ".kilo/rules", _ROO),
    Convention("kilo", "rule", ".kilo/rules-{mode}", _ROO),
    Convention("kilo", "rule", ".kilocode/rules", _ROO),
    Convention("kilo", "rule", ".kilocode/rules-{mode}", _ROO),
    Convention("kiro", "rule", ".kiro/steering", _MD, "kiro"),
    Convention("continue", "rule", ".continue/rules", _MD, "continue"),
    Convention("zed", "rule", ".rules"),
    Convention("zed", "rule", "AGENT.md", hidden_by=".rules"),
    Convention("aider", "rule", "CONVENTIONS.md"),
    Convention("agents", "skill", ".agents/skills"),
    Convention("claude", "skill", ".claude/skills"),
    Convention("codex", "skill", ".codex/skills"),
    Convention("gemini", "skill", ".gemini/skills"),
    Convention("cursor", "skill", ".cursor/skills"),
    Convention("cline", "skill", ".cline/skills"),
    Convention("cline", "skill", ".clinerules/skills"),
    Convention("copilot", "skill", ".github/skills"),
    Convention("opencode", "skill", ".opencode/skills"),
    Convention("opencode", "skill", ".opencode/skill"),
    Convention("roo", "skill", ".roo/skills"),
    Convention("kilo", "skill", ".kilo/skills"),
    Convention("kilo", "skill", ".kilocode/skills"),
    Convention("kiro", "skill", ".kiro/skills"),
    Convention("pi", "skill", ".pi/skills"),
    Convention("devin", "skill", ".devin/skills"),
    Convention("agents-home", "skill", "~/.agents/skills"),
    Convention("claude-home", "skill", "~/.claude/skills"),
    Convention("codex-home", "skill", "~/.codex/skills"),
    Convention("gemini-home", "skill", "~/.gemini/skills"),
    Convention("cursor-home", "skill", "~/.cursor/skills"),
    Convention("cline-home", "skill", "~/.cline/skills"),
    Convention("opencode-home", "skill", "~/.config/opencode/skills"),
    Convention("roo-home", "skill", "~/.roo/skills"),
    Convention("kilo-home", "skill", "~/.kilo/skills"),
    Convention("kiro-home", "skill", "~/.kiro/skills"),
    Convention("agents", "workflow", ".agents/workflows", _MD),
    Convention("claude", "workflow", ".claude/commands", _MD),
    Convention("gemini", "workflow", ".gemini/commands", (".toml",), "toml"),
    Convention("cursor", "workflow", ".cursor/commands", _MD),
    Convention("cline", "workflow", ".clinerules/workflows", _MD),
    Convention("cline", "workflow", ".cline/workflows", _MD),
    Convention("windsurf", "workflow", ".windsurf/workflows", _MD),
    Convention("copilot", "workflow", ".github/prompts", (".prompt.md",)),
    Convention("opencode", "workflow", ".opencode/commands", _MD),
    Convention("opencode", "workflow", ".opencode/command", _MD),
    Convention("roo", "workflow", ".roo/commands", _MD),
    Convention("kilo", "workflow", ".kilo/commands", _MD),
    Convention("pi", "workflow", ".pi/prompts", _MD),
    Convention("claude-home", "workflow", "~/.claude/commands", _MD),
    Convention("codex-home", "workflow", "~/.codex/prompts", _MD),
    Convention("agents", "subagent", ".agents/agents", _MD),
    Convention("claude", "subagent", ".claude/agents", _MD),
    Convention("codex", "subagent", ".codex/agents", (".toml",), "toml"),
    Convention("gemini", "subagent", ".gemini/agents", _MD),
    Convention("cursor", "subagent", ".cursor/agents", _MD),
    Convention("cline", "subagent", ".cline/agents", _MD),
    Convention("cline", "subagent", ".cline/agents", (".yaml", ".yml"), "yaml"),
    Convention("copilot", "subagent", ".github/agents", (".agent.md", ".md")),
    Convention("opencode", "subagent", ".opencode/agents", _MD),
    Convention("opencode", "subagent", ".opencode/agent", _MD),
    Convention("roo", "subagent", ".roomodes", dialect="roomodes"),
    Convention("kilo", "subagent", ".kilo/agents", _MD),
    Convention("claude-home", "subagent", "~/.claude/agents", _MD),
)

CONVENTION_NAMES: frozenset[str] = frozenset(row.name for row in CONVENTIONS)
DEFAULT_CONVENTIONS: frozenset[str] = frozenset(row.name for row in CONVENTIONS if not row.in_home)
