"""A conversation on the simulator to fork from and quote."""

from dataclasses import dataclass

import pytest

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import Message
from tests.simulator import ANTHROPIC, Simulator, text_of
from tests.support import in_process_daemon, write_config


@dataclass
class Chat:
    client: Client
    sim: Simulator
    task: Task

    @property
    def root(self) -> str:
        return self.task.thread_id

    async def answer(self, thread_id: str, reply="OK.") -> Message:
        self.sim.enqueue(reply)
        return await self.client.generate(thread_id=thread_id, api_key="key")

    async def turn(self, thread_id: str, reply="OK.", question="Go on.") -> Message:
        await self.client.add_message(thread_id=thread_id, content=question)
        return await self.answer(thread_id, reply)

    async def fork(
        self, source: Message, exact: str | None = None, question: str | None = None, **more
    ) -> str:
        fork = await self.client.fork_thread(
            message_id=source.id,
            anchor={"exact": exact} if exact else None,
            first_turn={"content": question} if question else None,
            **more,
        )
        return fork.thread_id

    async def peek(self, thread_id: str):
        """The request that the thread would send now."""
        request = await self.client.prepare_request(thread_id=thread_id)
        await self.client.abandon_request(request_id=request.request_id)
        return request


@pytest.fixture
def api() -> str:
    return ANTHROPIC


@pytest.fixture
async def chat(home, workspace, api):
    provider, model = ("anthropic", "claude-sonnet-5-5") if api == ANTHROPIC else ("openai", "gpt-6.1-sol")
    async with Simulator() as sim:
        write_config(
            home,
            f'[routes.sim]\nprovider = "{provider}"\nmodel = "{model}"\napi = "{api}"\nrollout = "enabled"\n'
            f'base_url = "{sim.base_url(api)}"\n'
            "facts = {quote_budget_tokens = 500, quotes_budget_tokens = 1000, input_budget_tokens = 50000}\n",
        )
        async with in_process_daemon(home), await Client.connect() as client:
            inputs = {"route": "sim", "kernel": text_of(5000), "tools": [{"name": "read"}]}
            yield Chat(client, sim, await client.open_task(workspace=workspace.as_uri(), inputs=inputs))
        assert not sim.rejections
