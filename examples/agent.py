"""A small agent that answers questions about a project by listing, reading and searching its files.

    python examples/agent.py --workspace examples/workspace "How is a late fee worked out?"

The daemon builds, caches, sends and stores every request. What is left for the agent is to run its tools.
docs/agents.md walks through it.
"""

import argparse
import asyncio
import os
import re
import sys
from collections.abc import Iterator
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TextIO

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs, Tool
from promptfreeze_protocol.models.parts import ToolCallPart
from promptfreeze_protocol.models.tasks import Task
from promptfreeze_protocol.models.threads import Message, ToolResult

KERNEL = "You answer questions about the user's project. Look at its files first, and cite them by path."
MOST_STEPS = 30
MOST_LINES = 400
MOST_LINE_CHARS = 500
MOST_FILE_BYTES = 2**20


def say(text: str, to: TextIO = sys.stdout, end: str = "\n") -> None:
    """Like print, but a model's text cannot steer the terminal."""
    print(
        re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text),
        file=to,
        end=end,
        flush=True,
    )


def tool(name: str, description: str, required: list[str], **types: str) -> Tool:
    properties = {field: {"type": kind} for field, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": required}
    return Tool(name=name, description=description, input_schema=schema)


TOOLS = [
    tool("list_files", "List the files under a folder of the project.", [], path="string"),
    tool("read_file", "Read a text file, from line `start`.", ["path"], path="string", start="integer"),
    tool("search", "Find lines that hold `text`, in any case.", ["text"], text="string", path="string"),
]


class Files:
    """The tools. They reach nothing outside the workspace, and nothing hidden, such as .env or .git."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def list_files(self, path: str = ".") -> Iterator[str]:
        start = self._inside(path)
        if start.is_file():
            yield start.relative_to(self.root).as_posix()
        for folder, folders, names in os.walk(start):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(name for name in names if not name.startswith(".")):
                yield Path(folder, name).relative_to(self.root).as_posix()

    def read_file(self, path: str, start: int = 1) -> Iterator[str]:
        for number, line in islice(self._lines(path), max(start - 1, 0), None):
            yield f"{number}: {line}"

    def search(self, text: str, path: str = ".") -> Iterator[str]:
        for name in self.list_files(path):
            try:
                lines = self._lines(name)
            except (OSError, ValueError):
                continue
            yield from (f"{name}:{n}: {line}" for n, line in lines if text.casefold() in line.casefold())

    def _lines(self, path: str) -> Iterator[tuple[int, str]]:
        file = self._inside(path)
        if not file.is_file() or file.stat().st_size > MOST_FILE_BYTES:
            raise ValueError(f"{path} is not a file of at most 1 MiB")
        return enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1)

    def _inside(self, path: str) -> Path:
        target = Path(os.path.realpath(self.root / path))
        if not target.is_relative_to(self.root):
            raise ValueError(f"{path} is outside the project")
        if any(part.startswith(".") for part in target.relative_to(self.root).parts):
            raise ValueError(f"{path} is hidden")
        if not target.exists():
            raise ValueError(f"{path} does not exist")
        return target


class Agent:
    def __init__(self, client: Client, task: Task, files: Files, compact_at: int) -> None:
        self.client, self.task, self.files, self.compact_at = client, task, files, compact_at
        variable = task.route and task.route.api_key_env
        self.key = os.environ.get(variable) if variable else None

    async def answer(self, question: str) -> None:
        thread_id = self.task.thread_id
        # What changes from turn to turn goes here. In the system prompt it would cost the whole cache.
        today = f"Today is {date.today()}."
        await self.client.add_message(thread_id=thread_id, content=question, runtime_control=today)
        for _ in range(MOST_STEPS):
            message = await self.generate()
            if not message.tool_calls:
                return
            results = [await self.run_tool(call) for call in message.tool_calls]
            # The paths bring in the rules that are scoped to them, such as a nested AGENTS.md.
            touched = [
                call.input["path"]
                for call, result in zip(message.tool_calls, results, strict=True)
                if "path" in call.input and not result.is_error
            ]
            await self.client.add_tool_results(thread_id=thread_id, results=results, touched_paths=touched)
            if message.usage and message.usage.prompt_tokens >= self.compact_at:
                await self.compact(keep_from=message)
        say(f"Gave up after {MOST_STEPS} steps.", sys.stderr)

    async def generate(self) -> Message:
        stream = self.client.stream(thread_id=self.task.thread_id, api_key=self.key)
        async for event in stream:
            if event.type == "text" and event.text:
                say(event.text, end="")
        if stream.message.text:
            say("")
        return stream.message

    async def run_tool(self, call: ToolCallPart) -> ToolResult:
        # A tool that the user switches off stays in the frozen prompt, so the model may still call it.
        verdict = (await self.client.check_tool_call(task_id=self.task.task_id, name=call.name)).verdict
        say(f"[{call.name} {call.input}]", sys.stderr)
        if verdict != "allowed":
            return ToolResult(call_id=call.call_id, content=f"This tool is {verdict}.", is_error=True)
        try:
            lines = list(islice(getattr(self.files, call.name)(**call.input), MOST_LINES + 1))
        except (OSError, ValueError, TypeError, AttributeError) as error:  # The arguments are the model's.
            return ToolResult(call_id=call.call_id, content=str(error), is_error=True)
        if len(lines) > MOST_LINES:
            lines[-1] = "[More follows. Ask for a narrower part.]"
        text = "\n".join(line[:MOST_LINE_CHARS] for line in lines) or "Nothing."
        return ToolResult(call_id=call.call_id, content=text.encode(errors="replace").decode())

    async def compact(self, keep_from: Message) -> None:
        """Asking for the summary extends the conversation, so it reads the cache too."""
        thread_id = self.task.thread_id
        summary = await self.client.generate(thread_id=thread_id, purpose="compaction", api_key=self.key)
        if summary.status == "completed" and summary.text.strip():
            await self.client.commit_compaction(
                thread_id=thread_id, summary=summary.text, keep_from_message_id=keep_from.id
            )
            say("[compacted]", sys.stderr)


async def main(options: argparse.Namespace) -> None:
    root = options.workspace.resolve()
    inputs = Inputs(kernel=KERNEL, tools=TOOLS, compact_at_tokens=options.compact_at)
    if options.route:
        inputs = inputs.model_copy(update={"route": options.route})
    async with await Client.connect([root]) as client:
        task = await client.open_task(workspace=root.as_uri(), task_id=options.task, inputs=inputs)
        if not task.route:
            raise Refusal(Reason.NO_ROUTE, "Pass --route, or set a default: see examples/config.toml.")
        await Agent(client, task, Files(root), options.compact_at).answer(options.question)
        task = await client.get_task(task_id=task.task_id)
        say(f"{task.view.status}. {task.view.cost}. Continue with --task {task.task_id}", sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer a question about a project.")
    parser.add_argument("question")
    parser.add_argument("--workspace", type=Path, default=Path())
    parser.add_argument("--route", help="a route of config.toml; default: its [defaults] route")
    parser.add_argument("--task", help="the id of a task to create or continue")
    parser.add_argument("--compact-at", type=int, default=100_000, metavar="TOKENS")
    try:
        asyncio.run(main(parser.parse_args()))
    except Refusal as refusal:
        say(refusal.message, sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:  # Leaving stops the request, and the daemon keeps the partial answer.
        sys.exit(130)
