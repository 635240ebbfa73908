"""Faults that need a namespace. Each daemon gets its own, so the machine's limits and mounts stay."""

import asyncio

import pytest

from promptfreeze_protocol import launcher
from tests.support import start_daemon, write_config
from tests.support.tasks import becomes, open_task, refused, write

UNSHARE = ("unshare", "--user", "--map-root-user", "--mount")


def after(script: str, *values: object) -> list[str]:
    """Runs a command in new user and mount namespaces, after a shell script that gets `values`."""
    return [*UNSHARE, "sh", "-ec", f'{script}; shift {len(values)}; exec "$@"', "sh", *map(str, values)]


@pytest.mark.parametrize(("what", "most"), [("watches", 0), ("watches", 3), ("instances", 0)])
async def test_without_inotify_edits_are_still_noticed(home, connect, workspace, what, most):
    for name in "abcdef":
        write(workspace, f".claude/rules/{name}/rule.md", f"Rule {name}.")
    write_config(home, "")
    limited = after(f"echo {most} > /proc/sys/user/max_inotify_{what}")
    assert start_daemon(home, wrapper=limited) == launcher.READY
    client = await connect()
    (problem,) = (await open_task(client, workspace)).problems
    assert "limit" in problem.message and "every 2 seconds" in problem.message

    write(workspace, ".claude/rules/f/rule.md", "Changed.")
    await becomes(client, "stale")
    write(workspace, ".claude/rules/f/rule.md", "Rule f.")
    await becomes(client, "fresh")
    write_config(home, 'defaults.kernel = "Another."')
    await becomes(client, "stale")
    assert "ERROR" not in home.log_path.read_text()


async def test_a_read_only_file_system_is_named(home, connect, workspace):
    task = await open_task(await connect(), workspace)
    await asyncio.to_thread(launcher.stop_daemon, home)
    read_only = after('mount --bind -o ro "$1" "$1"', home.state_dir)
    cause = start_daemon(home, wrapper=read_only)
    assert "Read-only file system" in cause and str(home.state_dir) in cause
    assert (await (await connect()).get_task(task_id=task.task_id)).snapshot == task.snapshot


async def test_a_store_without_write_permission_works_again_once_it_has_it(home, connect, workspace):
    task = await open_task(await connect(), workspace)
    await asyncio.to_thread(launcher.stop_daemon, home)
    store = home.state_dir / "promptfreeze.db"
    # With no user mapped, even the superuser's daemon is bound by file modes.
    unprivileged = ["unshare", "--user"]
    store.chmod(0o400)
    assert start_daemon(home, wrapper=unprivileged) == launcher.READY
    client = await connect()
    assert (await client.get_task(task_id=task.task_id)).snapshot == task.snapshot
    assert "permissions" in await refused(open_task(client, workspace), "storage_failed")
    store.chmod(0o600)
    await asyncio.to_thread(launcher.stop_daemon, home)
    assert start_daemon(home, wrapper=unprivileged) == launcher.READY
    await open_task(await connect(), workspace)
