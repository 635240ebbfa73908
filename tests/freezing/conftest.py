"""The freezing stage before the simulator, in one process and on one clock."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import orjson
import pytest

from promptfreeze.gateway.analysis.bodies import read_answer
from promptfreeze.gateway.analysis.call import read_call
from promptfreeze.gateway.freeze.stage import FreezingStage
from promptfreeze.gateway.proxy.exchange import Outgoing
from promptfreeze.observe.flat_copies import FlatCopyFinder
from promptfreeze.observe.projects import Projects
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.methods import Methods
from promptfreeze_protocol.models.usage import Attempt
from tests.misses.drafts import Draft, Json, body_of
from tests.simulator import ANTHROPIC, CHAT, MODELS, RESPONSES, Provider, Record, Reseller
from tests.support import Clock, in_process_daemon, write_config

UPSTREAM = "http://127.0.0.1:1"
PATHS = {ANTHROPIC: "/v1/messages", CHAT: "/v1/chat/completions", RESPONSES: "/v1/responses"}


def enabled_routes(upstream: str = UPSTREAM, models: Sequence[str] = tuple(MODELS)) -> str:
    """A config that allows cache fields, as the makers' own endpoints do without one."""
    tables = []
    for model in models:
        maker, apis = ("anthropic", (ANTHROPIC, CHAT)) if "claude" in model else ("openai", (RESPONSES, CHAT))
        for api in apis:
            values = {"provider": maker, "model": model, "api": api, "base_url": f"{upstream}/v1"}
            lines = [f'{name} = "{value}"' for name, value in (values | {"rollout": "enabled"}).items()]
            tables.append("\n".join([f"[routes.r{len(tables)}]", *lines]))
    return "\n".join(tables) + "\n"


class Rig:
    def __init__(self, home: Home, folder: Path) -> None:
        self.home, self._folder, self.clock = home, folder, Clock()
        self.sim = Provider(clock=self.clock, reseller=Reseller(reports_cost=False))
        self.client: Client | None = None
        self.freezes = True
        self.start_afresh()

    def start_afresh(self) -> None:
        """In another workspace, with an empty cache."""
        self.workspace = self._folder / f"workspace{len(self.sim.requests)}"
        self.workspace.mkdir(exist_ok=True)
        self._finders = Projects(self.workspace), FlatCopyFinder()
        self.sim.evict()
        self.restart()

    def restart(self) -> None:
        self.stage = FreezingStage(self.home, self.workspace, self.clock)

    def send(self, api: str, body: Json, headers: dict[str, str] | None = None) -> Record:
        self.raw, pairs = orjson.dumps(body), list((headers or {}).items())
        if not self.freezes:
            return self._upstream(api, Outgoing(pairs, self.raw))
        exchange = self.stage.begin(UPSTREAM + PATHS[api], pairs, self.raw)
        record = self._upstream(api, exchange.outgoing)
        if exchange.may_retry(record.status) and exchange.retry(
            record.status, orjson.dumps(record.response), ""
        ):
            record = self._upstream(api, exchange.outgoing)
        if record.status == 200:
            exchange.accepted()
        return record

    @property
    def was_unchanged(self) -> bool:
        return self.outgoing.body == self.raw

    async def observed(self, api: Any, body: Json, headers: dict[str, str] | None = None) -> Attempt:
        record, sent = self.send(api, body, headers), self.outgoing
        assert self.client and record.status == 200, record
        head: Any = {"api": api, "url": UPSTREAM + PATHS[api], "headers": sent.headers}
        head |= {"own_size": len(sent.own_body or b"")} | (
            {"freezing": sent.freezing} if sent.freezing else {}
        )
        call = read_call(head, sent.body + (sent.own_body or b""), *self._finders)
        answer = orjson.dumps(record.response)
        ending: Any = {"chunks": [(len(answer), 1.0)], "encoding": "", "broke": False, "status": 200}
        report = call.report(self.workspace.as_uri(), read_answer(api, ending, answer, self.clock()))
        return (await self.client.call(Methods.observe_request, report)).attempt

    async def play(self, api: str, drafts: Sequence[Draft]) -> list[Attempt]:
        attempts = []
        for draft in drafts:
            self.clock.advance(draft.pause)
            headers = {name: f"{value} {self.workspace.name}" for name, value in draft.headers.items()}
            attempts.append(await self.observed(api, body_of(api, draft), headers))
        return attempts

    def stored(self) -> bytes:
        return b"".join(path.read_bytes() for path in self.home.state_dir.rglob("*") if path.is_file())

    def _upstream(self, api: str, outgoing: Outgoing) -> Record:
        self.outgoing = outgoing
        return self.sim.send(api, outgoing.body, dict(outgoing.headers))


@pytest.fixture
def rig(home: Home, tmp_path: Path) -> Rig:
    """With no daemon."""
    write_config(home, enabled_routes())
    return Rig(home, tmp_path.resolve())


@pytest.fixture
async def client(rig: Rig) -> AsyncIterator[Client]:
    async with in_process_daemon(rig.home, rig.clock), await Client.connect([], rig.home, False) as client:
        rig.client = client
        yield client
