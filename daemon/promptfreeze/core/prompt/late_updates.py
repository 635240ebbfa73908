"""What must be appended to bring a model's tools and effort up to date."""

from collections.abc import Iterable

from promptfreeze.core.request import LateUpdate
from promptfreeze_protocol.models.tasks import PromptTool


def tools_update(seen: Iterable[PromptTool], wanted: Iterable[PromptTool]) -> LateUpdate:
    """Of two in `seen` with one name, the later counts."""
    known = {tool.name: tool.to_wire() for tool in seen}
    tools = tuple(tool for tool in wanted if known.get(tool.name) != tool.to_wire())
    return LateUpdate(tools, replaces=any(tool.name in known for tool in tools))


def summary(update: LateUpdate) -> str:
    tools = f"New tools: {', '.join(tool.name for tool in update.tools)}." if update.tools else ""
    return f"{tools} New effort: {update.effort}.".strip() if update.effort else tools
