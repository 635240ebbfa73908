"""The real daemon and the simulator on one clock that only the test moves."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import Simulator, text_of
from tests.support import Clock, in_process_daemon, write_config

NOON = 1_800_014_400.0
KEY = "dummy-key"
# Dollars per token of claude-sonnet-5-5 and gpt-6.1-sol, from their makers' price lists.
INPUT, READ, WRITE, HOUR_WRITE, OUTPUT = 2e-6, 0.1e-6, 2.5e-6, 4e-6, 10e-6
ROUTES = {
    "claude": ("anthropic", "claude-sonnet-5-5", "anthropic-messages", ""),
    "haiku": ("anthropic", "claude-haiku-5-5", "anthropic-messages", ""),
    "older-claude": ("anthropic", "claude-sonnet-4-6", "anthropic-messages", ""),
    "gpt": ("openai", "gpt-6.1-sol", "openai-responses", "/v1"),
    "gpt-chat": ("openai", "gpt-6.1-sol", "openai-chat", "/v1"),
    "older-gpt": ("openai", "gpt-5.5", "openai-responses", "/v1"),
}
_TICK_SECONDS = 5


class Rig:
    def __init__(self, home: Home, workspace: Path, clock: Clock, sim: Simulator) -> None:
        self.home, self.workspace, self.clock, self.sim = home, workspace, clock, sim
        self._running = AsyncExitStack()

    async def configure(self, extra: str = "", **keep_warm: object) -> None:
        """(Re)starts the daemon with the usual routes, `extra` and these keep-warm settings."""
        await self.stop()
        routes = "".join(self.route(name, *spec) for name, spec in ROUTES.items())
        settings = "".join(f"{name} = {str(value).lower()}\n" for name, value in keep_warm.items())
        write_config(self.home, f"{routes}{extra}\n[keep_warm]\n{settings}")
        self.app = await self._running.enter_async_context(in_process_daemon(self.home, self.clock))
        self.client = await self.connect()

    def route(self, name: str, provider: str, model: str, api: str, path: str = "") -> str:
        return (
            f'[routes.{name}]\nprovider = "{provider}"\nmodel = "{model}"\napi = "{api}"\n'
            f'base_url = "{self.sim.url}{path}"\nrollout = "enabled"\n'
        )

    async def connect(self) -> Client:
        return await self._running.enter_async_context(await Client.connect([], self.home, False))

    async def stop(self) -> None:
        await self._running.aclose()

    async def open(self, route: Any = "claude", *, parent: str | None = None, **inputs: Any) -> Task:
        """Each task has a kernel of its own, so that none reads another's."""
        name = f"Task {len(self.sim.requests)} at {self.clock.now}. "
        inputs = {"route": route, "kernel": name + text_of(5_000), **inputs}
        return await self.client.open_task(
            workspace=self.workspace.as_uri(), parent_task_id=parent, inputs=inputs
        )

    async def say(
        self, task: Task, tokens: int = 1_000, thread: str | None = None, **options: Any
    ) -> Attempt:
        thread = thread or task.thread_id
        await self.client.add_message(thread_id=thread, content=text_of(tokens))
        return await self.send(task, thread, **options)

    async def send(self, task: Task, thread: str | None = None, **options: Any) -> Attempt:
        self.answer = await self.client.generate(thread_id=thread or task.thread_id, api_key=KEY, **options)
        return (await self.client.list_attempts(task_id=task.task_id, limit=1)).attempts[0]

    async def current(self, task: Task) -> Task:
        return await self.client.get_task(task_id=task.task_id)

    async def wait(self, seconds: float) -> None:
        """Lets time pass with the machine awake."""
        for step in [_TICK_SECONDS] * int(seconds // _TICK_SECONDS) + [seconds % _TICK_SECONDS]:
            await self.jump(step)

    async def jump(self, seconds: float) -> None:
        self.clock.advance(seconds)
        await self.app.keep_warm.tick()

    @property
    def pings(self) -> list[Any]:
        return [record for record in self.sim.requests if record.prompt and record.prompt.prewarm]


@asynccontextmanager
async def running_rig(home: Home, workspace: Path, **options: Any) -> AsyncIterator[Rig]:
    clock = Clock(NOON)
    async with Simulator(clock=clock, **options) as sim:
        rig = Rig(home, workspace, clock, sim)
        try:
            await rig.configure()
            yield rig
        finally:
            await rig.stop()
