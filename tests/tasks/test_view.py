"""What every client prints about a task, and the refresh that is bound to its preview."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.tasks import Strategy, Task, TaskUpdated
from tests.editors.story import write_rule
from tests.simulator import text_of
from tests.support import run_cli, wait_for
from tests.support.costs import Rig, running_rig


@pytest.fixture
async def rig(home: Home, workspace: Path) -> AsyncIterator[Rig]:
    async with running_rig(home, workspace) as rig:
        yield rig


async def cached_task(rig: Rig) -> Task:
    task = await rig.open()
    for _ in range(2):
        await rig.say(task, 10)
    task = await rig.current(task)
    assert (task.view.status, task.view.banner.title) == ("Fresh, 100% cached", "The cache is working")
    assert [row.until for row in task.view.rows if row.until] == [task.health.warm_until]
    return task


def claims_a_cache(task: Task) -> bool:
    said = " ".join([task.view.status, *(row.text for row in task.view.rows)])
    return "100%" in said or "working" in said or any(row.until for row in task.view.rows)


async def test_a_follower_hears_that_the_cache_has_expired(rig: Rig, home: Home, workspace: Path) -> None:
    task = await cached_task(rig)
    rig.clock.advance(task.health.warm_until - rig.clock.now - 0.05)
    async with await Client.connect([workspace], home, start=False) as editor:
        await editor.list_tasks(follow=True)
        rig.clock.advance(1)
        update = await wait_for(editor, TaskUpdated, lambda update: not claims_a_cache(update.task))
    assert update.task.view.status == "Fresh, cache expired"


@pytest.mark.parametrize("change", ["rule", "model"])
async def test_a_rebuilt_prompt_is_not_called_cached(rig: Rig, workspace: Path, change: str) -> None:
    task = await cached_task(rig)
    assert claims_a_cache(await rig.client.refresh_prompt(task_id=task.task_id))
    await rig.jump(1)
    if change == "rule":
        write_rule(workspace, "A new rule.")
    else:
        await rig.client.update_task(task_id=task.task_id, inputs={"route": "gpt"})
    task = await rig.client.refresh_prompt(task_id=task.task_id)
    assert not claims_a_cache(task) and task.view.status == "Fresh, not cached yet"
    for _ in range(2):
        await rig.say(task, 10)
    assert claims_a_cache(await rig.current(task))


async def test_two_full_hits_end_the_banner_which_names_its_task(rig: Rig) -> None:
    task = await cached_task(rig)
    for _ in range(3):
        await rig.jump(400)
        await rig.say(task, 10)
    banners = []
    for _ in range(3):
        banners.append((await rig.current(task)).view.banner)
        await rig.say(task, 10)
    assert [banner.severity for banner in banners] == ["warning", "warning", "ok"]
    assert f"`promptfreeze explain --task {task.task_id}`" in banners[0].more
    assert "supports caching" not in banners[0].remedy


async def test_a_new_task_has_a_title_and_a_next_step(rig: Rig, workspace: Path) -> None:
    view = (task := await rig.client.open_task(workspace=workspace.as_uri())).view
    assert view.title == f"{workspace.name} task {task.task_id[:4]}" and "route" not in view.subtitle
    assert "promptfreeze run" in next(row.text for row in view.rows if row.label == "Next")
    assert (await rig.client.open_task(workspace=workspace.as_uri(), task_id="fix")).view.title == "fix"


async def test_a_follower_can_keep_its_list_from_updates_alone(rig: Rig, home: Home, workspace: Path) -> None:
    async with await Client.connect([workspace], home, start=False) as editor:
        await editor.list_tasks(follow=True)
        task = await cached_task(rig)
        write_rule(workspace, "A new rule.")
        update = await wait_for(editor, TaskUpdated, lambda update: update.task.freshness.status == "stale")
        assert update.task == await rig.current(task)
        await rig.client.close_task(task_id=task.task_id)
        await wait_for(editor, TaskUpdated, lambda update: update.task.closed)
        await rig.client.delete_task(task_id=task.task_id)
        await wait_for(editor, TaskUpdated, lambda update: update == TaskUpdated(task_id=task.task_id))


@pytest.mark.parametrize("strategy", ["rebuild", "append"])
async def test_a_refresh_applies_only_what_its_preview_showed(
    rig: Rig, workspace: Path, strategy: Strategy
) -> None:
    task_id = (await rig.open()).task_id
    write_rule(workspace, "A small rule.")
    first = await rig.client.preview_refresh(task_id=task_id)
    assert first.summaries == ["Rules changed: AGENTS.md (added)"]
    write_rule(workspace, text_of(12_000))
    with pytest.raises(Refusal) as refused:
        await rig.client.refresh_prompt(task_id=task_id, strategy=strategy, preview_id=first.preview_id)
    second = await rig.client.preview_refresh(task_id=task_id)
    assert refused.value.reason == "preview_outdated" and second.frozen == first.frozen
    bound = {"task_id": task_id, "strategy": strategy, "preview_id": second.preview_id, "command_id": "c"}
    for _ in range(2):
        assert (await rig.client.refresh_prompt(**bound)).freshness.status == "fresh"


async def test_the_command_line_binds_a_refresh_to_its_diff(rig: Rig, workspace: Path) -> None:
    await rig.open()
    write_rule(workspace, "First.")
    shown = await asyncio.to_thread(run_cli, "diff", cwd=workspace)
    write_rule(workspace, "Second.")
    for status in (2, 0):
        words = shown.stderr.partition("exactly this: promptfreeze ")[2].splitlines()[0].split()
        shown = await asyncio.to_thread(run_cli, *words, cwd=workspace)
        assert shown.returncode == status and ("+Second." if status else "It is fresh.") in shown.stdout
