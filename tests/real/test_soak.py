"""50 clients and 500 tasks come and go, round after round, and the daemon ends where it began."""

import asyncio
import os
import random
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from promptfreeze_protocol.client import Client
from tests.simulator import APIS, Simulator, text_of
from tests.support.conversations import KERNEL, Chat
from tests.support.stdio import HANG_SECONDS
from tests.support.tasks import skill, write
from tests.support.transcripts import ClaudeCode, Cline, Codex, OpenCode

CLIENTS = 50
TASKS_EACH = 10
WORKSPACES = 12
ROUNDS = 5
# What the allocator keeps varies. A round's text is 30 MB, so holding on to a tenth of it would show.
SLACK_BYTES = 6 * 2**20


class Held(NamedTuple):
    threads: int
    descriptors: Counter[str]
    watches: int
    memory: int

    @classmethod
    def by(cls, process: psutil.Process) -> "Held":
        watches = sum(
            info.read_text().count("inotify wd:") for info in Path(f"/proc/{process.pid}/fdinfo").iterdir()
        )
        targets = (os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir())
        descriptors = Counter(target.partition(":")[0] for target in targets)
        return cls(process.num_threads(), descriptors, watches, process.memory_info().rss)


async def work(client: Client, sim: Simulator, root: Path, dice: random.Random) -> list[str]:
    """Returns the tasks that it left behind, open or closed."""
    left = []
    for _ in range(TASKS_EACH):
        mark = dice.randbytes(8).hex()
        chat = await Chat.open(client, sim, root, dice.choice(APIS), kernel=f"{mark} {KERNEL}")
        await chat.say(f"{mark} {text_of(10_000)}", touchedPaths=["src/a.py"], commandId=mark)
        answer = await chat.generate()
        write(root, "AGENTS.md", f"Rule {mark}.")
        await chat.refresh(dice.choice(["append", "rebuild"]))
        await client.fork_thread(message_id=answer.id, first_turn={"content": "Why?"})
        await chat.say()
        assert (await chat.send(await chat.prepare())).action == "done"
        ending = dice.choice(["delete", "close", "abandon"])
        if ending == "delete":
            await client.delete_task(task_id=chat.task_id)
            continue
        if ending == "close":
            await client.close_task(task_id=chat.task_id)
        left.append(chat.task_id)
    return left


async def one_round(keeper: Client, folder: Path, seed: int) -> None:
    roots = [folder / f"{seed}-{number}" for number in range(WORKSPACES)]
    for root in roots:
        write(root, ".claude/skills/deploy/SKILL.md", skill("Deploys."))
        write(root, "src/AGENTS.md", "Nested.")

    async def visit(number: int) -> list[str]:
        root = roots[number % WORKSPACES]
        async with await Client.connect([root]) as client:
            return await work(client, sim, root, random.Random(f"{seed} {number}"))

    async with Simulator() as sim:
        left = await asyncio.gather(*map(visit, range(CLIENTS)))
        assert len(sim.requests) == 2 * CLIENTS * TASKS_EACH and not sim.rejections
    async with asyncio.timeout(HANG_SECONDS):
        while (await keeper.daemon_status()).clients > 1:
            await asyncio.sleep(0.01)
    purged = await keeper.purge_tasks(older_than_days=0, include_open=True)
    assert sorted(purged.task_ids) == sorted(task for tasks in left for task in tasks)
    shutil.rmtree(folder)
    status = await keeper.daemon_status()
    assert (status.tasks, status.workspaces, status.problems) == (0, [], [])


async def test_memory_threads_descriptors_and_watches_return(connect, home, tmp_path):
    keeper = await connect([])
    daemon = psutil.Process(keeper.server.pid)
    held = []
    for seed in range(ROUNDS):
        await one_round(keeper, tmp_path.resolve() / "round", seed)
        held.append(Held.by(daemon))
    warm, last = held[0], held[-1]
    assert warm.watches and (last.threads, last.watches) == (warm.threads, warm.watches)
    # SQLite keeps a closed connection's descriptor for the next one, so each worker thread may leave one.
    assert last.descriptors.pop(str(home.state_dir / "promptfreeze.db")) <= last.threads
    assert last.descriptors <= warm.descriptors
    # A leak lifts every later round. Garbage that awaits the collector lifts only some.
    assert min(each.memory for each in held[-2:]) - max(each.memory for each in held[:2]) < SLACK_BYTES
    assert not list((home.state_dir / "tasks").iterdir())
    assert "ERROR" not in home.log_path.read_text()


async def test_they_return_after_imports_too(connect, home, workspace):
    """The agents clean up after each round, so the reading process has its folders made anew."""
    keeper, user, held = await connect([]), Path.home(), []
    daemon = psutil.Process(keeper.server.pid)
    for _ in range(6):
        for number in range(100):
            ClaudeCode(user, workspace, days_ago=number % 2).turns(20)
        for agent in (Codex, OpenCode, Cline):
            agent(user, workspace).turns(20)
        history = await keeper.import_history(home=str(user))
        assert sum(each.requests for each in history.agents) == 2060 and not history.problems
        for folder in (".claude", ".codex", ".cline", ".local/share/opencode"):
            shutil.rmtree(user / folder)
        assert len((await keeper.purge_tasks(older_than_days=0, include_open=True)).task_ids) == 103
        [reader] = daemon.children()
        held.append([each.memory_info().rss for each in (daemon, reader)] + [reader.num_fds()])
    (*warm, warm_descriptors), (*last, descriptors) = held[1], held[-1]
    assert all(now - before < SLACK_BYTES for before, now in zip(warm, last, strict=True))
    # Each of the four folders may be watched at this moment, or not yet.
    assert descriptors <= warm_descriptors + 4 * 3
    await keeper.stop_import()
    assert not daemon.children() and "ERROR" not in home.log_path.read_text()
