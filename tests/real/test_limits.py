"""The limits on files, messages and calls in docs/limits.md, under a cap on the daemon's memory."""

import itertools
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from promptfreeze_protocol import launcher
from tests.inputs.trees import Link, skill, write
from tests.simulator import CHAT, Reply, Simulator, ToolCall
from tests.store.conftest import FOLDER as VERSION_1
from tests.support import start_daemon, write_config
from tests.support.conversations import Chat
from tests.support.tasks import open_task, refused
from tests.support.transcripts import ClaudeCode, Cline

MIB = 2**20
# orjson reserves address space of many times a message, and uses little of it.
roomy = pytest.mark.parametrize("cap", [8192 * MIB], ids=["8 GiB"])


@pytest.fixture
def cap():
    return 2048 * MIB


@pytest.fixture
def old_requests():
    return 0


@pytest.fixture(autouse=True)
def capped(home, cap, old_requests):
    if old_requests:
        write_version_1(home, old_requests)
    prelude = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({cap}, {cap}))"
    assert start_daemon(home, prelude) == launcher.READY
    daemon = launcher.daemon_process(home)
    assert daemon.rlimit(psutil.RLIMIT_AS)[0] == cap
    yield
    assert launcher.daemon_process(home) == daemon
    assert "ERROR" not in home.log_path.read_text()


@pytest.fixture
async def chat(client, workspace):
    """Its model has no known input budget, which would refuse most of these first."""
    async with Simulator() as sim:
        route = {"provider": "llama.cpp", "model": "gpt-6.1-sol", "baseUrl": sim.base_url(CHAT)}
        yield await Chat.open(client, sim, workspace, CHAT, route=route)


def write_version_1(home, requests):
    """The first release's store, with copies of one request up to that number."""
    home.make_private()
    (store := home.state_dir / "promptfreeze.db").write_bytes(
        lzma.decompress((VERSION_1 / "store.db.xz").read_bytes())
    )
    with closing(sqlite3.connect(store)) as db, db:
        names = db.execute("SELECT name FROM pragma_table_info('attempts') WHERE name NOT IN ('seq', 'id')")
        columns = ", ".join(name for (name,) in names)
        db.execute(
            "WITH RECURSIVE copies (n) AS (SELECT count(*) + 1 FROM attempts "
            "UNION ALL SELECT n + 1 FROM copies WHERE n < ?) "
            f"INSERT INTO attempts (id, {columns}) SELECT 'copy' || n, {columns} "
            "FROM copies, (SELECT * FROM attempts WHERE purpose = 'turn' LIMIT 1)",
            [requests],
        )


def nested(levels):
    value = {}
    for _ in range(levels - 1):
        value = {"a": value}
    return value


def scoped(globs):
    return {".claude/rules/a.md": f"---\npaths: {globs}\n---\nFOUND"}


def modes(rest):
    return {".roomodes": f"customModes:\n  - slug: FOUND\n{rest}"}


def many_entries(count):
    files = {f".claude/rules/{number // 1000}/{number}.md": f"Rule {number}" for number in range(count - 51)}
    return files | {".claude/rules/last.md": "FOUND"}


def much_text(characters):
    files = {f".claude/rules/{number:02}.md": f"{number:02}" * 1_000_000 for number in range(24)}
    last = "x" * (characters - 48_000_000 - 5)
    return files | {".claude/rules/x.md": last, ".claude/rules/y.md": "FOUND"}


def chain(count, name, pointer):
    return {name(step): pointer(name(step + 1)) for step in range(count)} | {name(count): "FOUND"}


# The limit, a tree of a given size whose prompt holds FOUND, and words of the complaint one past the limit.
FILES = {
    "file": (2_000_000, lambda n: {"AGENTS.md": "FOUND".ljust(n, "😀")}, "longer than 2,000,000"),
    "entries": (50_000, many_entries, "limit of 50,000 files"),
    "all text": (50_000_000, much_text, "50,000,000 characters"),
    "folders": (16, lambda n: {".claude/rules/" + "d/" * n + "a.md": "FOUND"}, "16 folders deep"),
    "skill folders": (
        16,
        lambda n: {".claude/skills/" + "d/" * n + "SKILL.md": skill("FOUND")},
        "16 folders deep",
    ),
    "imports": (4, lambda n: chain(n, lambda i: f"{i or 'CLAUDE'}.md", "See @{}".format), "4 imports away"),
    "links": (40, lambda n: chain(n, lambda i: f"{i or 'AGENTS'}.md", Link), "link cycle"),
    "glob": (1024, lambda n: scoped("a" * n), "glob longer than 1,024"),
    "globs": (1024, lambda n: scoped(",".join(f"*.{i}" for i in range(n))), "1,024 patterns"),
    "yaml levels": (64, lambda n: modes("a: " + "[" * (n - 1) + "]" * (n - 1)), "64 levels"),
    "yaml aliases": (1000, lambda n: modes("a: &a x\nb: [" + "*a," * n + "]"), "1,000 YAML aliases"),
    "yaml values": (50_000, lambda n: modes("a: [" + "a," * (n - 8) + "]"), "50,000 values"),
    "field": (50_000, lambda n: modes("    description: " + "a" * n), "longer than 50,000"),
}


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("name", FILES)
async def test_files(client, workspace, name, excess):
    limit, tree, complaint = FILES[name]
    write(workspace, tree(limit + excess))
    task = await open_task(client, workspace)
    system = (await client.get_prompt(task_id=task.task_id)).system
    is_taken = "FOUND" in system or ".claude/rules/a.md" in system
    assert is_taken != bool(excess)
    assert [complaint in problem.message for problem in task.problems] == [True] * bool(excess and complaint)


@pytest.mark.parametrize(
    "patterns", ["[" * 5000, "\n".join(f"*.{n}" for n in range(50_000))], ids=["long", "many"]
)
async def test_a_large_ignore_file_is_obeyed(client, workspace, patterns):
    imports = {"CLAUDE.md": "See @a.txt and @b.txt", "a.txt": "FOUND", "b.txt": "SECRET"}
    write(workspace, imports | {".gitignore": f"{patterns}\nb.txt\n"})
    task = await open_task(client, workspace)
    system = (await client.get_prompt(task_id=task.task_id)).system
    assert "FOUND" in system and "SECRET" not in system


@pytest.mark.parametrize(("items", "fits"), [(25_000, True), (390_000, False)])
async def test_markdown_searched_for_imports(client, workspace, items, fits):
    write(workspace, {"CLAUDE.md": "- @a\n" * items, "a": "FOUND"})
    task = await open_task(client, workspace)
    assert ("FOUND" in (await client.get_prompt(task_id=task.task_id)).system) == fits
    assert ["too many Markdown blocks" in problem.message for problem in task.problems] == [True] * (not fits)


@pytest.mark.parametrize(
    ("limit", "text", "complaint"),
    [
        (4 * MIB, lambda n: 'defaults.kernel = "FOUND"\n#'.ljust(n, "x"), "at most 4 MiB"),
        (
            64,
            lambda n: (
                f'defaults.kernel = "FOUND"\ndefaults.params.extraBody.a = {"[" * (n - 4)}{"]" * (n - 4)}'
            ),
            "64 levels",
        ),
    ],
    ids=["bytes", "levels"],
)
async def test_config(client, home, workspace, limit, text, complaint):
    write_config(home, text(limit))
    task = await open_task(client, workspace)
    assert not task.problems and "FOUND" in (await client.get_prompt(task_id=task.task_id)).system
    write_config(home, text(limit + 1))
    (problem,) = (await client.get_task(task_id=task.task_id)).problems
    assert complaint in problem.message


@roomy
async def test_a_frame_and_its_header(peer, start_peer):
    status = b'{"jsonrpc": "2.0", "id": 1, "method": "promptfreeze/daemonStatus"}'
    header = b"Content-Length: %d\r\nX: " % (256 * MIB)
    peer.write(header.ljust(8192 - 4, b"x") + b"\r\n\r\n" + status.ljust(256 * MIB))
    assert "result" in await peer.response(1)
    peer.write(b"Content-Length: %d\r\n\r\n" % (256 * MIB + 1))
    assert (await peer.response(None))["error"]["data"]["reason"] == "frame_too_large"
    other = await start_peer()
    other.write(header.ljust(8192 - 3, b"x") + b"\r\n\r\n")
    assert "longer than 8192" in (await other.response(None))["error"]["message"]


@roomy
async def test_a_frame_full_of_text(chat):
    text = "x" * (255 * MIB)
    assert len((await chat.say(text)).text) == len(text)


async def test_a_frame_that_does_not_fit_in_memory_is_refused(chat):
    assert "no memory" in await refused(chat.say("x" * (255 * MIB)), "invalid_params")
    assert (await chat.turn()).status == "completed"


async def test_values_in_a_message(peer):
    def ask(values):
        peer.send(b'{"jsonrpc":"2.0","id":1,"method":"none","params":[' + values + b"0]}")
        return peer.response(1)

    assert "no method" in (await ask(b"{}," * 999_990))["error"]["message"]
    assert "no method" in (await ask(b'"' + b"{}," * 30_000_000 + b'",'))["error"]["message"]
    for count in (1_000_000, 80_000_000):
        assert "more than 2,000,000" in (await ask(b"{}," * count))["error"]["message"]


async def test_a_message_full_of_wrong_values(chat):
    for wrong in ({"content": [0] * 1_990_000}, {"quotes": [{"anchor": {}}] * 490_000}):
        assert "are wrong" in await refused(chat.say(**wrong), "invalid_params")


async def test_nesting_in_a_tools_schema(chat):
    def with_schema(levels):
        # Below the message, its params, the inputs, the list of tools and the tool.
        return chat.update(
            tools=[{"name": "deep", "inputSchema": {"type": "object", "a": nested(levels - 6)}}]
        )

    await with_schema(128)
    await chat.refresh()
    await chat.say()
    assert '{"a":' * 121 in (await chat.prepare()).body
    assert "128 levels" in await refused(with_schema(129), "invalid_params")


@pytest.mark.parametrize(("levels", "fits"), [(99, True), (101, False), (250, False)])
async def test_nesting_in_a_models_arguments(chat, levels, fits):
    (call,) = (await chat.turn("Read.", Reply(ToolCall("read", nested(levels), "call_a")))).tool_calls
    assert call.input == (nested(levels) if fits else {})
    await chat.give_results("call_a")
    assert (await chat.generate()).status == "completed"


@pytest.mark.parametrize(("excess", "action"), [(-100, "done"), (1, "fail")])
async def test_an_event_in_a_stream(chat, excess, action):
    await chat.say()
    delta = {"choices": [{"delta": {"content": "x" * (64 * MIB + excess)}, "finish_reason": "stop"}]}
    settlement = await chat.settle(await chat.prepare(), sse=f"data: {json.dumps(delta)}\n\ndata: [DONE]\n\n")
    assert settlement.action == action and ("64 MB" in (settlement.detail or "")) == (action == "fail")


async def test_lists_and_names_in_a_call(chat, workspace):
    answer = await chat.turn("Go.", "Some words.")
    artifact = await chat.client.add_artifact(message_id=answer.id, title="Plan", markdown="Some words.")
    anchor = {"exact": "words"}
    quote = {"sourceMessageId": answer.id, "anchor": anchor, "comment": "Why?"}

    def with_prefix(length):
        return chat.say(quotes=[quote | {"anchor": anchor | {"prefix": "x" * length}}])

    def distinct_quotes(count):
        return chat.say(quotes=[quote | {"anchor": anchor | {"prefix": str(i)}} for i in range(count)])

    def comments(count):
        params = {"artifactId": artifact.id, "comments": [{"anchor": anchor, "comment": "Why?"}] * count}
        return chat.client.request("commentOnArtifact", params)

    def opening(**params):
        return chat.client.request("openTask", {"workspace": workspace.as_uri(), **params})

    for limit, call, reason in [
        (50, distinct_quotes, "too_many_quotes"),
        (1000, lambda n: chat.say(quotes=[quote] * n), "too_many_quotes"),
        (
            1000,
            lambda n: chat.call("updateDraft", edits=[{"op": "setText", "text": ""}] * n),
            "invalid_params",
        ),
        (1000, comments, "invalid_params"),
        (10_000, with_prefix, "invalid_params"),
        (10_000, lambda n: chat.say(touchedPaths=["a"] * n), "invalid_params"),
        (
            10_000,
            lambda n: chat.client.request("listAttempts", {"taskId": chat.task_id, "limit": n}),
            "invalid_params",
        ),
        (200, lambda n: chat.say(commandId="x" * n), "invalid_params"),
        (128, lambda n: opening(taskId="x" * n), "invalid_params"),
        (2000, lambda n: opening(title="x" * n), "invalid_params"),
    ]:
        await call(limit)
        await refused(call(limit + 1), reason)


async def test_touched_paths_against_many_rules(chat, workspace):
    rules = {
        f".claude/rules/{i}.md": f"---\npaths: m{i}/**/*.{{ts,tsx}}\n---\nRule {i}." for i in range(1000)
    }
    write(workspace, rules)
    longest, too_long = (f"m{i}/{'d/' * 2044}".ljust(n - 3, "x") + ".ts" for i, n in [(1, 4096), (2, 4097)])
    await chat.say(touchedPaths=[*(f"lib/{i}.py" for i in range(9997)), "m999/a.tsx", longest, too_long])
    await chat.generate()
    assert [i for i in range(1000) if f"Rule {i}." in chat.last.text] == [1, 999]


@pytest.mark.parametrize(
    ("filler", "is_rendered"),
    [
        (("A sentence, " * 20 + "with **stress**.\n\n") * 3800, True),
        ("x" * 999_989, True),
        ("\u0301\u0316" * 490_000, True),
        ("x" * 999_990, False),
        (("|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 100 + "\n") * 1000, False),
        ("![" * 490_000, False),
    ],
    ids=["prose", "longest", "marks", "too long", "tables", "brackets"],
)
async def test_a_selection_in_a_huge_answer(chat, filler, is_rendered):
    await chat.call("importMessages", messages=[{"role": "assistant", "content": f"Be **so**\n\n{filler}"}])
    (answer,) = (await chat.thread()).messages
    await chat.client.fork_thread(message_id=answer.id, anchor={"exact": "Be **so**"})
    as_rendered = chat.client.fork_thread(message_id=answer.id, anchor={"exact": "Be so"})
    if is_rendered:
        assert (await as_rendered).thread_id
    else:
        assert "too large to render" in await refused(as_rendered, "text_not_in_source")


async def test_a_refresh_of_the_longest_and_most_repetitive_rule(chat, workspace):
    lines = [str(number % 150) for number in range(600_000)]
    write(workspace, {"AGENTS.md": "\n".join(lines)})
    await chat.refresh()
    write(
        workspace, {"AGENTS.md": "\n".join(["First", *lines[:300_000], "Middle", *lines[300_000:], "Last"])}
    )
    diff = (await chat.client.preview_refresh(task_id=chat.task_id)).diff
    assert [line for line in diff.split("\n")[2:] if line[:1] in ("+", "-")] == ["+First", "+Middle", "+Last"]
    await chat.refresh("append")
    (amendment,) = (await chat.client.get_prompt(task_id=chat.task_id)).amendments
    assert "First\nMiddle\nLast" in amendment.text and "Withdrawn" not in amendment.text


async def test_a_thread_of_100_000_messages(chat):
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": f"Message {number}."} for number in range(100_001)]
    await refused(chat.call("importMessages", messages=messages), "invalid_params")
    await chat.call("importMessages", messages=messages[:-1])
    stored = (await chat.call("getThread"))["messages"]
    assert len(stored) == 100_000
    fork = await chat.client.fork_thread(message_id=stored[-1]["id"], first_turn={"content": "Why?"})
    assert "Message 99999." in (await chat.client.prepare_request(thread_id=fork.thread_id)).body
    assert (await chat.call("rewindThread", messageId=stored[1]["id"]))["messageCount"] == 2
    await chat.client.delete_task(task_id=chat.task_id)


@pytest.mark.parametrize(("cap", "old_requests"), [(1024 * MIB, 50_000)])
async def test_the_migration_of_a_large_store(client, old_requests):
    assert (await client.get_report()).attempts == old_requests


@pytest.mark.parametrize("excess", [-2000, 1])
async def test_a_transcripts_line_and_document(client, workspace, excess):
    """The reading process inherits the cap."""
    lines, document = ClaudeCode(Path.home(), workspace).turns(1), Cline(Path.home(), workspace)
    lines.turn(blocks=1, content=[{"type": "text", "text": "x" * (64 * MIB + excess)}])
    lines.turns(1)
    document.text = "x" * (128 * MIB + excess)
    document.turns(1)
    history = await client.import_history(home=str(Path.home()))
    skipped = [each.skipped for each in history.agents if each.skipped]
    if excess > 0:
        assert (history.new_requests, skipped) == (2, [{"too long": 1}]) and "over 256" in history.problems[0]
    else:
        assert (history.new_requests, skipped, history.problems) == (4, [], [])
