"""`ask` and `threads`, against the simulator."""

import base64
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from promptfreeze.core.wording import dollars
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.simulator import Gate, HttpError, Reply, Simulator
from tests.support import COMMAND, run_cli, write_config

from .conftest import HOSTILE, KEY, as_json, is_inert, succeed


def test_a_second_question_reads_the_cache(sim: Simulator) -> None:
    sim.enqueue("Paris.", "Rome.")
    assert succeed("ask", "Capital", "of", "France?") == "Paris.\n"
    second = run_cli("ask", "--continue", input="And Italy?\n")

    first, last = sim.requests
    assert (second.stdout, last.key) == ("Rome.\n", KEY)
    assert "Use tabs." in first.text and "Capital of France?" in first.text
    assert last.extends(first) and last.usage.read > 5000
    ending = second.stderr.splitlines()[-1]
    assert f"{last.usage.read:,} read, {last.usage.written:,} written" in ending
    assert ending.endswith(dollars(last.usage.total_cost))


def test_each_route_gets_only_its_own_key(sim: Simulator) -> None:
    task_id = as_json("ask", "One")["taskId"]
    answer = as_json("ask", "-t", task_id[:-1], "--route", "gpt", "Two", env={"OTHER_SIM_KEY": "other"})
    assert (answer["taskId"], answer["text"]) == (task_id, "OK.")
    assert [(request.model, request.key) for request in sim.requests] == [
        ("claude-sonnet-5", KEY),
        ("gpt-5.5", "other"),
    ]


def test_with_no_route_it_gives_a_config_that_works(home: Home, rules: Path) -> None:
    done = run_cli("ask", "Hello")
    message, example = done.stderr.split("\n\n", 1)
    assert done.returncode == 2 and str(home.config_path) in message
    assert as_json("tasks")["tasks"] == []
    write_config(home, textwrap.dedent(example))
    assert "claude" in succeed("doctor")


def test_an_answer_cannot_steer_the_terminal(sim: Simulator) -> None:
    sim.enqueue(HOSTILE, HOSTILE)
    assert is_inert(succeed("ask", "Hello"))
    assert as_json("ask", "Hello")["text"] == HOSTILE


def test_files_images_and_stdin_are_attached(sim: Simulator, workspace: Path) -> None:
    (workspace / "notes.txt").write_bytes("\ufeffcafé\r\nmenu".encode())
    (workspace / "shot.PNG").write_bytes(image := b"\x89PNG\r\n\x1a\n\0")
    succeed("ask", "Look", "-f", "notes.txt", "-f", "shot.PNG", "-f", "-", input="piped words")
    (request,) = sim.requests
    assert "café\nmenu" in request.text and "piped words" in request.text and "\ufeff" not in request.text
    assert base64.b64encode(image) in request.raw


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no question"),
        (["Hi", "-f", "gone.txt"], "gone.txt"),
        (["Hi", "-f", "binary"], "neither UTF-8"),
        (["Hi", "--route", "cloude"], "claude"),
        (["Hi", "--comment", "Why?"], "--quote"),
        (["Hi", "--retry"], "--retry"),
        (["Hi", "--continue"], "no open task"),
    ],
)
def test_bad_input_stores_and_sends_nothing(arguments: list[str], cause: str, sim: Simulator) -> None:
    Path("binary").write_bytes(b"\xff\xfe\0")
    done = run_cli("ask", *arguments)
    assert done.returncode == 2 and cause in done.stderr
    assert not sim.requests and not as_json("tasks")["tasks"]


def test_a_failed_turn_is_retried_with_the_command_that_it_names(sim: Simulator) -> None:
    keyless = run_cli("ask", "Hello", env={"SIM_KEY": ""})
    assert keyless.returncode == 2 and "SIM_KEY" in keyless.stderr and not sim.requests
    retry = keyless.stderr.rpartition("promptfreeze ")[2].split()

    sim.enqueue(HttpError(401), "At last.")
    assert as_json(*retry)["error"]["reason"] == "key_rejected"
    assert succeed(*retry) == "At last.\n"
    assert sim.requests[-1].text.count("Hello") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
async def test_ctrl_c_keeps_the_partial_answer(sim: Simulator, client: Client) -> None:
    sim.enqueue(Reply("A long answer that never ends.", fault=(gate := Gate())))
    with subprocess.Popen(
        [*COMMAND, "ask", "Hi"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as ask:
        assert ask.stdout and ask.stdout.read(1) == b"A"
        ask.send_signal(signal.SIGINT)
        rest, errors = ask.communicate()
    await gate.disconnected
    assert ask.returncode == 130 and b"partial answer is kept" in errors
    (task,) = (await client.list_tasks()).tasks
    kept = (await client.get_thread(thread_id=task.thread_id)).messages[-1]
    assert (kept.status, kept.text.strip()) == ("stopped", "A" + rest.decode().rstrip())


async def test_a_quote_comes_from_the_latest_answer_that_holds_it(sim: Simulator, client: Client) -> None:
    sim.enqueue("Use a **write** lock.", "Still: use a **write** lock.", "Unrelated.")
    thread_id = as_json("ask", "One")["threadId"]
    source = as_json("ask", "-c", "Two")["message"]["id"]
    succeed("ask", "-c", "Three")
    succeed("ask", "--quote", "a write lock", "--comment", "Why not a read lock?")

    quote = (await client.get_thread(thread_id=thread_id)).messages[-2].parts[0]
    assert quote.type == "quote" and quote.source_message_id == source
    assert "Why not a read lock?" in sim.requests[-1].text
    assert as_json("ask", "--quote", "never said", "Hm?")["error"]["reason"] == "text_not_in_source"
    assert len(sim.requests) == 4


def test_forks_make_a_tree(sim: Simulator) -> None:
    sim.enqueue("Either threads or processes.", "Later in the root.", "Mind the lock.")
    root = as_json("ask", "How?")["threadId"]
    succeed("ask", "-c", "Go on")
    first = as_json("ask", "--fork", "threads", "Why?")["threadId"]
    assert "Later in the root." not in sim.requests[-1].text and sim.requests[-1].usage.read > 5000
    assert as_json("ask", "-c", "More")["threadId"] == first
    nested = as_json("ask", "--fork", "the lock")["threadId"]
    second = as_json("ask", "--fork", "processes")["threadId"]
    assert len(sim.requests) == 4

    assert as_json("ask", "--thread", second, "And these?")["threadId"] == second
    assert '"text":"processes"' in sim.requests[-1].text
    assert as_json("ask", "--thread", "root", "Back")["threadId"] == root
    assert succeed("threads").splitlines()[1:] == [
        f"{root}  root, 6 messages",
        f'├─ {first}  4 messages, from "threads"',
        f'│  └─ {nested}  0 messages, from "the lock"',
        f'└─ {second}  2 messages, from "processes"',
    ]
