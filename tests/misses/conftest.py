"""The simulator, the gateway's analysis and the daemon, in one process and on one clock."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import orjson
import pytest

from promptfreeze.gateway.analysis.bodies import read_answer
from promptfreeze.gateway.analysis.call import read_call
from promptfreeze.observe.flat_copies import FlatCopyFinder
from promptfreeze.observe.projects import Projects
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.methods import Methods
from promptfreeze_protocol.models.observed import ObserveRequestParams
from promptfreeze_protocol.models.usage import Attempt
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, Provider, Reseller
from tests.support import Clock, in_process_daemon

from .drafts import Draft, Json, body_of

_PATHS = {ANTHROPIC: "/v1/messages", CHAT: "/v1/chat/completions", RESPONSES: "/v1/responses"}
_UPSTREAM = "http://127.0.0.1:1"


class Bench:
    def __init__(self, client: Client, clock: Clock, folder: Path) -> None:
        self.client, self.clock, self._folder = client, clock, folder
        self.sim = Provider(clock=clock, reseller=Reseller(reports_cost=False), keep_prompts=False)
        self.start_afresh()

    def start_afresh(self) -> None:
        """In another workspace, with an empty cache."""
        self.workspace = self._folder / f"workspace{len(self.sim.requests)}"
        self.workspace.mkdir(exist_ok=True)
        self._finders = Projects(self.workspace), FlatCopyFinder()
        self.sim.evict()

    def report(self, api: Any, body: Json, headers: dict[str, str], response: object) -> ObserveRequestParams:
        now, answer = self.clock(), orjson.dumps(response)
        head: Any = {"api": api, "url": _UPSTREAM + _PATHS[api], "headers": list(headers.items())}
        call = read_call(head, orjson.dumps(body), *self._finders)
        answer_head: Any = {"chunks": [(len(answer), 1.0)], "encoding": "", "broke": False, "status": 200}
        return call.report(self.workspace.as_uri(), read_answer(api, answer_head, answer, now))

    async def observe(self, report: ObserveRequestParams) -> Attempt:
        return (await self.client.call(Methods.observe_request, report)).attempt

    async def send(self, api: str, body: Json, headers: dict[str, str] | None = None) -> Attempt:
        record = self.sim.send(api, body, headers)
        assert record.status == 200, record
        return await self.observe(self.report(api, body, headers or {}, record.response))

    async def play(self, api: str, drafts: Sequence[Draft]) -> list[Attempt]:
        attempts = []
        for draft in drafts:
            self.clock.advance(draft.pause)
            attempts.append(await self.send(api, body_of(api, draft), draft.headers))
        return attempts


def bills(api: str, drafts: Sequence[Draft]) -> list[float]:
    """What the simulator charges for each, from an empty cache."""
    sim = Provider(reseller=Reseller(), keep_prompts=False)
    for draft in drafts:
        sim.advance(draft.pause)
        sim.send(api, body_of(api, draft), draft.headers)
    assert not sim.rejections
    return [record.usage.total_cost for record in sim.requests]


@pytest.fixture
async def bench(home: Home, tmp_path: Path) -> AsyncIterator[Bench]:
    clock = Clock()
    async with in_process_daemon(home, clock), await Client.connect([], home, False) as client:
        yield Bench(client, clock, tmp_path.resolve())
