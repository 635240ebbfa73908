"""A workspace that is deleted under its tasks, and comes back."""

import shutil

import pytest

from tests.simulator import ANTHROPIC
from tests.support.conversations import Chat
from tests.support.tasks import becomes, changed, open_task, refused, write

RULE = ".claude/rules/style.md"


@pytest.mark.parametrize("levels", [0, 2], ids=["itself", "with its parents"])
@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")], ids=["rm", "mv"])
async def test_its_tasks_go_on_and_notice_its_return(connect, sim, tmp_path, levels, remove):
    root = tmp_path.resolve() / "a/b/project"
    write(root, RULE, "Be brief.")
    client = await connect([root])
    chat = await Chat.open(client, sim, root, ANTHROPIC)
    await chat.turn()
    first = chat.last

    remove([root, *root.parents][levels])
    if levels:
        await chat.task()  # Renaming a folder that far up raises no event.
    assert changed(await becomes(client, "stale")) == [(RULE, "removed")]
    assert [problem.message for problem in (await chat.task()).problems] == ["does not exist"]
    assert str(root) in await refused(open_task(client, root), "workspace_not_found")
    await chat.turn(touchedPaths=["src/a.py"])
    assert chat.last.extends(first) and not root.exists()

    write(root, RULE, "Be brief.")
    await becomes(client, "fresh")
    assert (await chat.task()).problems == []
    write(root, RULE, "Be thorough.")
    assert changed(await becomes(client, "stale")) == [(RULE, "changed")]


async def test_a_task_outlives_its_workspace_until_it_is_deleted(client, workspace):
    task = await open_task(client, workspace)
    workspace.rmdir()
    listed = await client.list_tasks(workspace=workspace.as_uri())
    assert [each.task_id for each in listed.tasks] == [task.task_id]
    await client.delete_task(task_id=task.task_id)
    assert (await client.daemon_status()).tasks == 0
