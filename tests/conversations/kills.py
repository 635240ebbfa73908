"""Hosts at work while their daemon is killed at random moments."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from random import Random

from promptfreeze_protocol import launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.threads import Message
from tests.simulator import APIS, Reasoning, Record, Reply, Simulator, ToolCall
from tests.support import kill_daemon
from tests.support.conversations import Chat


def respond(record: Record) -> Reply:
    calls = [ToolCall("read", {}, f"call_{record.number}_{n}") for n in range(record.number % 3)]
    return Reply(Reasoning("Hm."), f"Answer {record.number}, in several pieces.", *calls)


class Host:
    """After a lost connection it repeats its last call, with the same `commandId`."""

    def __init__(self, chat: Chat, api: str) -> None:
        self.chat, self.api = chat, api
        self.acknowledged: dict[str, Message] = {}
        self.said: list[str] = []
        self.results: list[str] = []
        self.rules: list[str] = []
        self.answered = asyncio.Event()
        self._numbers = count()
        self._calls: list[str] = []
        self._next = self._speak
        self._command = f"command {next(self._numbers)}"

    async def work(self) -> None:
        try:
            while True:
                await self._next()
                self._command = f"command {next(self._numbers)}"
        except Refusal as error:
            assert error.reason == "daemon_unavailable", error

    async def _speak(self) -> None:
        message = await self.chat.say(self._command, runtimeControl="Now.", commandId=self._command)
        self.acknowledged[message.id] = message
        self.said.append(self._command)
        self._next = self._amend if len(self.said) % 5 == 0 else self._generate

    async def _amend(self) -> None:
        rule = f"Rule of {self._command}."
        await self.chat.update(projectContract=rule)
        await self.chat.refresh("append")
        self.rules.append(rule)
        self._next = self._generate

    async def _generate(self) -> None:
        message = await self.chat.generate(commandId=self._command)
        self.acknowledged[message.id] = message
        self._calls = [call.call_id for call in message.tool_calls]
        self._next = self._give_result if self._calls else self._speak
        self.answered.set()

    async def _give_result(self) -> None:
        await self.chat.give_results(self._calls[-1], commandId=self._command)
        self.results.append(self._calls.pop())
        self._next = self._give_result if self._calls else self._generate

    async def check(self) -> None:
        """At most the call that was under way is there besides."""
        messages = (await self.chat.thread()).messages
        assert self.acknowledged.items() <= {message.id: message for message in messages}.items()
        assert "generating" not in {message.status for message in messages}
        said = [message.text for message in messages if message.role == "user"]
        results = [message.parts[0].call_id for message in messages if message.role == "tool"]
        assert said in (self.said, [*self.said, self._command])
        assert results in (self.results, [*self.results, *self._calls[-1:]])

    def check_requests(self) -> None:
        sent = [record for record in self.chat.sim.requests if record.api == self.api]
        assert all(later.extends(earlier) for earlier, later in pairwise(sent))
        assert all(rule in sent[-1].text for rule in self.rules[:-1])


@asynccontextmanager
async def starter(home: Home) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    script, pipe = Path(__file__).with_name("forking.py"), asyncio.subprocess.PIPE
    # The last arguments are those by which `kill_daemon` knows a daemon.
    arguments = ("-P", script, launcher.DAEMON_ENTRY, home.config_file, home.state_folder)
    parent = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdin=pipe, stdout=pipe)

    async def start() -> None:
        parent.stdin.write(b"\n")
        said = await parent.stdout.readexactly(len(launcher.READY) + 1)
        assert said.decode().strip() == launcher.READY

    try:
        yield start
    finally:
        parent.stdin.close()
        await parent.wait()


async def kill_repeatedly(home: Home, workspace: Path, kills: int, seed: int) -> int:
    """One host per API. Returns how many messages were acknowledged."""
    random, hosts = Random(seed), list[Host]()
    async with Simulator(responder=respond) as sim, starter(home) as start:
        for number in range(kills + 1):
            await start()
            async with AsyncExitStack() as stack:
                for index, api in enumerate(APIS):
                    client = await stack.enter_async_context(
                        await Client.connect([workspace], home, start=False)
                    )
                    if number == 0:
                        hosts.append(Host(await Chat.open(client, sim, workspace, api), api))
                    hosts[index].chat = replace(hosts[index].chat, client=client)
                    await hosts[index].check()
                    hosts[index].answered.clear()
                async with asyncio.TaskGroup() as group:
                    for host in hosts:
                        group.create_task(host.work())
                    # Most kills fall in steady work, in which every thread has gone on; some in the start.
                    for host in hosts if number == kills or random.random() < 0.8 else ():
                        await host.answered.wait()
                    await asyncio.sleep(random.uniform(0, 0.05))
                    await asyncio.to_thread(kill_daemon, home)
        assert not sim.rejections
        for host in hosts:
            host.check_requests()
    return sum(len(host.acknowledged) for host in hosts)
