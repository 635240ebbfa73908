"""A host that does random things to a task, and checks each request against what the model saw before."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from random import Random

from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.requests import PreparedRequest
from promptfreeze_protocol.models.threads import Message
from tests.simulator import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    Drop,
    Gate,
    HttpError,
    Reasoning,
    Record,
    Reply,
    StreamError,
    ToolCall,
    overloaded,
)
from tests.support.conversations import PDF, PNG, READ, Chat, refusal, route

ROUTES = [
    (ANTHROPIC, "claude-sonnet-5-5"),
    (ANTHROPIC, "claude-opus-5"),
    (CHAT, "gpt-6.1-sol"),
    (RESPONSES, "gpt-6.1-sol"),
    (RESPONSES, "gpt-6.1-terra"),
]
RECOVERIES = {
    "history_repair": HttpError(400, "`tool_use` ids were found without `tool_result` blocks"),
    "reasoning_dropped": HttpError(400, "Invalid `signature` in `thinking` block"),
}
ATTACHMENTS = [{"type": "image", "mediaType": "image/png", "data": PNG}, {"type": "file", "data": PDF}]


def has_image(record: Record) -> bool:
    return PNG.encode() in record.raw


@dataclass
class Branch:
    thread_id: str
    seen: Record | None = None
    """The last request that reached the model."""
    causes: set[str] = field(default_factory=set)
    """What was done since, and so may be named as a break."""


class Walk:
    def __init__(self, chat: Chat, workspace: Path, seed: int) -> None:
        self.chat, self.workspace, self.random = chat, workspace, Random(seed)
        self.branches = [Branch(chat.thread_id)]
        self.branch = self.branches[0]
        self.made_by: dict[str, Record] = {}
        self.breaks: Counter[str] = Counter()
        self.causes: set[str] = set()
        self.numbers = count()
        (workspace / "db").mkdir()

    async def step(self) -> None:
        moves = {
            self.answer: 14, self.speak: 2, self.edit: 1, self.retry: 1, self.rewind: 1, self.edit_rules: 2,
            self.refresh: 2, self.compact: 1, self.fork: 1, self.switch_thread: 1, self.switch_route: 1,
            self.switch_tools: 1,
        }  # fmt: skip
        await self.random.choices(list(moves), list(moves.values()))[0]()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def words(self) -> str:
        return f'Wörds "{next(self.numbers)}".'

    def content(self) -> list[dict[str, str]]:
        attached = [self.random.choice(ATTACHMENTS)] if self.chance(0.1) else []
        return [{"type": "text", "text": self.words()}, *attached]

    def context(self) -> dict[str, object]:
        return {
            "runtimeControl": self.words() if self.chance(0.3) else None,
            "touchedPaths": ["db/a.sql"] if self.chance(0.2) else [],
        }

    def did(self, *causes: str, everywhere: bool = False) -> None:
        self.causes.update(causes)
        for branch in self.branches if everywhere else [self.branch]:
            branch.causes.update(causes)

    async def speak(self) -> None:
        await self.chat.say(self.content(), **self.context())

    async def give_results(self, may_interrupt: bool) -> None:
        calls = [call.call_id for call in (await self.chat.thread()).pending_calls]
        self.random.shuffle(calls)
        for call_id in calls:
            if may_interrupt and self.chance(0.15):
                await self.speak()
                return
            await self.chat.give_results(call_id, content=self.content(), **self.context())

    async def prepare(self, **params: str) -> PreparedRequest:
        try:
            return await self.chat.prepare(**params)
        except Refusal as error:
            assert error.reason == "nothing_to_send"
        await self.speak()
        return await self.chat.prepare(**params)

    def reply(self) -> Reply:
        # Some servers number their calls from zero in every answer.
        base = 0 if self.chance(0.2) else 10 * next(self.numbers)
        calls = [
            ToolCall("read", {"n": n}, f"call_{base + n}") for n in range(self.random.choice([0, 0, 1, 3]))
        ]
        thought = [Reasoning(self.words())] if self.chance(0.6) else []
        return Reply(*thought, *([self.words()] if not calls or self.chance(0.5) else []), *calls)

    async def answer(self) -> None:
        await self.give_results(may_interrupt=True)
        chat, request = self.chat, await self.prepare()
        if self.chance(0.1):
            assert (await chat.send(request, overloaded())).action == "retry"
            await self.refresh()
            later_causes = {"rebuild"}
            assert await chat.prepare() == request
        elif self.chance(0.1):
            cause, error = self.random.choice(list(RECOVERIES.items()))
            assert (await chat.send(request, error)).action == "reprepare"
            self.did(cause)
            request, later_causes = await chat.prepare(), set()
        else:
            later_causes = set()
        if self.chance(0.05):
            await chat.client.abandon_request(request_id=request.request_id)
            return
        message = await self.send(request)
        self.check(request, chat.last)
        self.branch.seen, self.branch.causes = chat.last, later_causes
        if message and message.status == "completed":
            self.made_by[message.id] = chat.last

    async def send(self, request: PreparedRequest) -> Message | None:
        chat = self.chat
        match self.random.choices(["host", "daemon", "stop", "fail"], [4, 4, 1, 1])[0]:
            case "host":
                return (await chat.send(request, self.reply())).message
            case "daemon":
                return await chat.generate(self.reply())
            case "stop":
                running = await chat.held(Gate())
                await chat.call("stop")
                return await running
        await refusal(chat.generate(self.random.choice([Drop, StreamError])("content")))
        return None

    def check(self, request: PreparedRequest, record: Record) -> None:
        breaks, seen = set(request.manifest.breaks), self.branch.seen
        assert record.raw == request.body.encode() and not record.rejection, record
        assert breaks <= self.branch.causes, "a break was named that nothing caused"
        self.breaks.update(breaks or ["none"])
        if seen and not breaks:
            assert record.extends(seen), "the request changed what the model saw, and named no break"
            # Anthropic documents that a conversation's first image invalidates its cached messages.
            if record.api == ANTHROPIC and has_image(record) != has_image(seen):
                return
            assert record.usage.read >= seen.usage.read + seen.usage.written, (
                seen,
                record,
                request.manifest.markers,
            )

    async def messages(self, role: str) -> list[Message]:
        return [message for message in (await self.chat.thread()).messages if message.role == role]

    async def edit(self) -> None:
        if not await self.messages("user"):
            return
        try:
            await self.chat.call("editLatestTurn", content=self.content())
        except Refusal as error:
            assert "A summary has replaced" in error.message and await self.messages("summary")
        else:
            self.did("edit")

    async def retry(self) -> None:
        if await self.messages("user"):
            await self.chat.call("retryTurn")
            self.did("rewind")

    async def rewind(self) -> None:
        ids = [message.id for message in (await self.chat.thread(include_context=True)).messages]
        await self.chat.call("rewindThread", messageId=self.random.choice([None, *ids][-8:]))
        self.did("rewind")

    async def edit_rules(self) -> None:
        (self.workspace / self.random.choice(["AGENTS.md", "db/AGENTS.md"])).write_text(self.words())

    async def refresh(self) -> None:
        strategy = self.random.choice(["append", "append", "rebuild"])
        await self.edit_rules()
        await self.chat.refresh(strategy)
        self.did(*["rebuild"] * (strategy == "rebuild"), everywhere=True)

    async def compact(self) -> None:
        await self.give_results(may_interrupt=False)
        request = await self.prepare(purpose="compaction")
        summary = (await self.chat.send(request, self.words())).message
        self.check(request, self.chat.last)
        messages = (await self.chat.thread()).messages
        since = max((n for n, message in enumerate(messages) if message.role == "summary"), default=0)
        kept = self.random.choice([None, *(message.id for message in messages[since:])])
        await self.chat.call("commitCompaction", summary=summary.text, keepFromMessageId=kept)
        self.did("compaction")
        self.did("rebuild", everywhere=True)

    async def fork(self) -> None:
        if sources := [m.id for m in await self.messages("assistant") if m.id in self.made_by]:
            source = self.random.choice(sources)
            fork = await self.chat.client.fork_thread(message_id=source)
            of_the_task = self.causes & {"rebuild", "route_change"}
            self.branches.append(Branch(fork.thread_id, self.made_by[source], of_the_task))
            self.move_to(self.branches[-1])

    async def switch_thread(self) -> None:
        self.move_to(self.random.choice(self.branches))

    def move_to(self, branch: Branch) -> None:
        self.branch, self.chat = branch, replace(self.chat, thread_id=branch.thread_id)

    async def switch_route(self) -> None:
        await self.chat.update(route=route(self.chat.sim, *self.random.choice(ROUTES)))
        self.did("rebuild", "route_change", everywhere=True)

    async def switch_tools(self) -> None:
        await self.chat.update(runtime={"nativeTools": self.chance(0.6)}, tools=[READ] * self.chance(0.8))
        self.did("rebuild", everywhere=True)
