"""What becomes of an observed session that nobody ends."""

from tests.simulator import ANTHROPIC, text_of

from .conftest import Bench

RULES = "Name things plainly, and keep each function short."


async def observe(bench: Bench) -> str:
    (bench.workspace / "AGENTS.md").write_text(RULES)
    body = {
        "model": "claude-sonnet-5-5",
        "max_tokens": 10,
        "system": f"{text_of(5000)}\n{RULES}",
        "messages": [{"role": "user", "content": "Hi"}],
    }
    return (await bench.send(ANTHROPIC, body)).task_id


async def test_it_ends_after_twelve_idle_hours(bench: Bench) -> None:
    task_id = await observe(bench)
    (bench.workspace / "AGENTS.md").write_text("Name things after animals.")
    seen = []
    for seconds in (12 * 3600 - 1, 2):
        bench.clock.advance(seconds)
        freshness = (await bench.client.get_task(task_id=task_id)).freshness
        seen.append((freshness.status, bool(freshness.ended)))
    assert seen == [("stale", False), ("fresh", True)]


async def test_it_follows_its_folder(bench: Bench) -> None:
    task_id = await observe(bench)
    bench.workspace.rename(renamed := bench.workspace.with_name("renamed"))
    [task] = (await bench.client.list_tasks(workspace=renamed.as_uri())).tasks
    assert (task.task_id, task.freshness.status) == (task_id, "fresh")
