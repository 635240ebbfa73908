"""Giving and withdrawing the consent to read transcripts, and saying what has been read."""

import asyncio
import os
import time

from attrs import define

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.history import HistoryStore
from promptfreeze.app.calls import Call
from promptfreeze.core.transcripts import Environment, Progress
from promptfreeze_protocol.agent_variables import AGENT_VARIABLES
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.methods import PROGRESS
from promptfreeze_protocol.models.base import Params
from promptfreeze_protocol.models.history import History, ImportHistoryParams, ImportProgress

from .following import Following

_PROGRESS_SECONDS = 0.1


@define
class HistoryHandlers:
    _db: Database
    _store: HistoryStore
    _following: Following

    async def start(self, call: Call, params: ImportHistoryParams) -> History:
        environment, recorded_before, told_at = _environment(params), self._following.recorded, 0.0

        def tell(progress: Progress) -> None:
            nonlocal told_at
            if params.partial_result_token is not None and time.monotonic() - told_at > _PROGRESS_SECONDS:
                told_at, value = time.monotonic(), ImportProgress(**progress._asdict()).to_wire()
                call.client.notify(PROGRESS, {"token": params.partial_result_token, "value": value})

        with self._db.transaction():
            self._store.add_consent(environment)
        call.step_aside()
        self._following.on_progress.add(tell)
        try:
            # The import goes on if its client leaves.
            outcome = await asyncio.shield(self._following.catch_up())
        finally:
            self._following.on_progress.discard(tell)
        if isinstance(outcome, Refusal):
            raise outcome
        history = await self.get(call, params)
        return history.model_copy(update={"new_requests": self._following.recorded - recorded_before})

    async def stop(self, call: Call, params: Params) -> History:
        with self._db.transaction():
            self._store.withdraw_consent()
        await self._following.stop()
        return await self.get(call, params)

    async def get(self, call: Call, params: Params) -> History:
        following, latest = bool(self._store.environments()), self._following.latest
        agents = await asyncio.to_thread(self._store.summary, latest.folders if following else {})
        return History(following=following, agents=agents, problems=latest.problems if following else [])


def _environment(params: ImportHistoryParams) -> Environment:
    variables = {name: value for name in AGENT_VARIABLES if (value := params.variables.get(name))}
    if not os.path.isabs(params.home):
        raise Refusal(Reason.INVALID_PARAMS, "home: give the absolute path of the user's home folder.")
    for name, value in (variables | {"home": params.home}).items():
        if "\0" in value:
            raise Refusal(Reason.INVALID_PARAMS, f"{name}: a path cannot hold a NUL character.")
    return Environment(params.home, variables)
