"""The rules that apply only to certain paths, and so are sent when a turn touches one."""

import asyncio

from attrs import define

from promptfreeze.app.uris import within
from promptfreeze.app.workspaces import Workspaces
from promptfreeze.core.hashing import digest
from promptfreeze.core.prompt.effective_inputs import chosen_conventions
from promptfreeze.core.prompt.sections import applies, rule_text
from promptfreeze.core.prompt.snapshot import TaskRecord
from promptfreeze.core.threads.records import Note
from promptfreeze_protocol.models.inputs import Toggles

from .freshness import FreshnessChecker


@define
class ScopedRules:
    _workspaces: Workspaces
    _freshness: FreshnessChecker

    async def touched_by(self, task: TaskRecord, touched: list[str]) -> list[tuple[Note, str]]:
        paths = await asyncio.to_thread(within, task.workspace, touched) if touched else []
        if not paths:
            return []
        workspace = self._workspaces.get(task.workspace)
        await self._freshness.check_task(task)
        inputs = self._freshness.inputs(task)
        conventions, toggles = chosen_conventions(inputs), (inputs.toggles or Toggles()).rules
        sources = workspace.inputs(conventions).scan.sources
        scoped = await asyncio.to_thread(
            lambda: [each for each in sources if each.loading == "scoped" and each.applies_to(paths)]
        )
        nested = await workspace.nested_rules(paths, conventions)
        by_text = {s.text: s for s in (*scoped, *nested.sources) if applies(s, toggles, inputs.mode)}
        return [
            (
                Note("rule", source.path, digest(text)),
                f"This rule applies to {', '.join(source.globs)}, and replaces any earlier text of it.\n"
                + rule_text(source.path, text.strip("\n")),
            )
            for text, source in by_text.items()
        ]
