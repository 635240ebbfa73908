"""The gateway's second process. It reads copies of model calls, and reports their hashes to the daemon."""

import asyncio
import sys
from pathlib import Path

from attrs import evolve

from promptfreeze.gateway.proxy import pipe
from promptfreeze.gateway.proxy.pipe import AnswerHead, RequestHead
from promptfreeze.observe.flat_copies import FlatCopyFinder
from promptfreeze.observe.projects import Projects
from promptfreeze_protocol.models.observed import Speaker

from .bodies import Unreadable, read_answer
from .call import ModelCall, read_call
from .pinger import Pinger
from .progress import AnalysisProgress
from .reporter import Reporter
from .succession import Succession


class Analyst:
    def __init__(self, workspace: Path, serves_one_program: bool = False) -> None:
        self._projects = Projects(workspace)
        self._copies = FlatCopyFinder()
        self._under_way: dict[int, ModelCall] = {}
        self._unread: dict[int, str] = {}
        """Why a request could not be read, which only matters if the upstream takes it."""
        self._latest_speakers: dict[str | None, Speaker] = {}
        """Of each agent's latest turn. A detached request is taken to be for that conversation."""
        self._progress = AnalysisProgress()
        succession = Succession(self._under_way.values()) if serves_one_program else None
        self._reporter = Reporter(Pinger(self._under_way.values()), self._progress, succession)

    async def run(self) -> None:
        self._projects.finder(None).look_at_disk()
        while frame := await asyncio.to_thread(pipe.read, sys.stdin.buffer):
            head, body = frame
            if head["kind"] == "progress":
                self._progress.resume(head, body)
            elif head["kind"] == "request":
                self._take(head, body)
            else:
                self._settle(head, body)
            del frame, head, body  # or they would be kept until the next call
        await self._reporter.finish()

    def _take(self, head: RequestHead, body: bytes) -> None:
        try:
            call = self._under_way[head["number"]] = read_call(head, body, self._projects, self._copies)
            if not (call.purpose or call.speaker.parent):
                self._latest_speakers[call.speaker.agent] = call.speaker
        except Exception as error:
            self._unread[head["number"]] = _problem(error)

    def _settle(self, head: AnswerHead, body: bytes) -> None:
        call, problem = self._under_way.pop(head["number"], None), self._unread.pop(head["number"], None)
        if pipe.is_failure(head):
            return
        if call and call.is_detached:
            call = evolve(call, speaker=self._latest_speakers.get(call.speaker.agent, call.speaker))
        try:
            if call:
                answer = read_answer(call.head["api"], head, body, call.head["started_at"])
                folder = self._projects.folder_for(call.speaker, call.folder)
                self._reporter.add(call.report(folder.as_uri(), answer), call)
        except Exception as error:
            problem = _problem(error)
        if problem:
            self._progress.note_problem(problem)


def _problem(error: Exception) -> str:
    """One odd body must not end the analysis, and another error's text may quote it."""
    cause = error if isinstance(error, Unreadable) else type(error).__name__
    return f"The analysis could not read it: {cause}."


async def main(workspace: str, serves: str = "many") -> None:
    await Analyst(Path(workspace), serves == "one").run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
