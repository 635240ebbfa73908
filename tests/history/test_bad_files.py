"""No file stops the import, and none is changed by it."""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import orjson
import pytest

from promptfreeze.core.transcripts import Environment
from promptfreeze.transcripts import lines
from promptfreeze.transcripts.follower import READERS
from promptfreeze.transcripts.reader import Reading
from tests.support.transcripts import AGENTS, SECRET, ClaudeCode, Cline, Codex, LineSession, OpenCode

from .conftest import counts, everything, import_history, sent

ODD_VALUES = [None, True, -1, 0, 1e300, 2**63, "", f"{SECRET} said\n!", "\0", [], [[]], {}, {"type": 1}]


def skipped(history):
    return {each.agent: each.skipped for each in history.agents if each.skipped}


def add_bytes(session: LineSession, data: bytes) -> None:
    with session.path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("agent", [ClaudeCode, Codex])
async def test_bad_lines_are_counted_and_a_torn_one_is_read_once_it_is_whole(agent, client, user, workspace):
    session = agent(user, workspace).turns(1)
    add_bytes(session, b'\n\xff\xfe not JSON\n[1]\n{"timestamp":"x","type":"novel","payload":{}}\n')
    session.turns(2)
    whole = session.path.read_bytes()
    cut = whole.index(b'"usage"', whole.rindex(b'"role":"user"'))
    session.path.write_bytes(whole[:cut])
    history = await import_history(client)
    assert skipped(history) == {agent.agent: {"unreadable": 2, "of an unknown kind": 1, "cut off": 1}}
    assert history.new_requests == 2
    add_bytes(session, whole[cut:])
    assert "cut off" not in skipped(await import_history(client))[agent.agent]
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session)


async def test_files_as_other_programs_leave_them(client, user, workspace):
    def spaced(data: bytes) -> bytes:
        return "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines()).encode()

    rewrites = [
        ("", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
        ("", spaced),
        ("", lambda data: data.replace(b" answered", rb"\ud83d")),
        (".gz", gzip.compress),
        (".zst", lines.zstd.compress),
    ]
    sessions = []
    for agent in (ClaudeCode, Codex):
        for ending, rewrite in rewrites:
            sessions.append(session := agent(user, workspace, days_ago=20 - len(sessions)).turns(2))
            data = session.path.read_bytes()
            session.path.unlink()
            Path(f"{session.path}{ending}").write_bytes(rewrite(data))
    assert not skipped(await import_history(client))
    found = await everything(client)
    assert [counts(attempts) for _, attempts in found] == list(map(sent, sessions))
    assert [task.updated_at for task, _ in found] == [pytest.approx(each.now, abs=0.01) for each in sessions]


async def test_files_that_are_no_transcripts_stop_nothing(client, user, workspace):
    session = ClaudeCode(user, workspace).turns(1)
    folder = session.path.parent
    (folder / "empty.jsonl").touch()
    (folder / "broken.jsonl.zst").write_bytes(b"not compressed")
    (folder / "folder.jsonl").mkdir()
    if os.name == "posix":
        os.mkfifo(folder / "pipe.jsonl")
        (folder / "dangling.jsonl").symlink_to("gone")
        (folder / "loop").symlink_to(folder)
    OpenCode(user, workspace).path.write_bytes(b"no database" * 100)
    Cline(user, workspace).path.write_bytes(b'{"messages": [')
    history = await import_history(client)
    assert history.new_requests == 1
    assert skipped(history) == {"Claude Code": {"cut off": 1}, "Cline": {"cut off": 1}}
    [problem] = history.problems
    assert "opencode.db" in problem and "SQLITE_NOTADB" in problem


async def test_a_file_that_shrinks_is_read_anew(client, user, workspace):
    session = ClaudeCode(user, workspace).turns(3)
    await import_history(client)
    session.path.write_bytes(b"")
    session.turns(1)
    await import_history(client)
    [(_, attempts)] = await everything(client)
    assert counts(attempts) == sent(session)


def test_a_line_over_the_limit_is_passed_in_pieces(user, workspace, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 2000)
    session = ClaudeCode(user, workspace)
    session.text = "x" * 7000
    session.turns(2)
    [[found]] = READERS[0].read(reading := Reading(session.path, Environment(str(user), {})))
    assert len(found.requests) == 2 and reading.skipped == {"too long": 2}


async def test_the_agents_files_are_left_as_they_are(client, user, workspace):
    def snapshot():
        files = [
            path for path in user.rglob("*") if path.is_file() and "pf" not in path.relative_to(user).parts
        ]
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    for agent in AGENTS:
        agent(user, workspace).turns(1)
    before = snapshot()
    assert (await import_history(client)).new_requests == len(AGENTS)
    assert snapshot() == before


async def test_a_live_database_is_read_and_never_held(client, user, workspace):
    session = OpenCode(user, workspace)
    with closing(sqlite3.connect(session.path, isolation_level=None, timeout=60)) as agent:
        agent.execute("SELECT count(*) FROM message").fetchall()
        session.turns(2)
        agent.execute("BEGIN IMMEDIATE")
        assert (await import_history(client)).new_requests == 2
        agent.execute("COMMIT")
        assert agent.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)


def damaged(value, random: Random):
    if random.random() < 0.02:
        return random.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: damaged(each, random) for key, each in value.items() if random.random() > 0.01}
    return [damaged(each, random) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("agent", AGENTS)
async def test_damage_stops_nothing_and_lets_no_text_through(agent, client, home, user, workspace):
    random = Random(agent.__name__)
    (workspace / "AGENTS.md").write_text(f"{SECRET} rules")

    def redone(data: bytes | str) -> bytes:
        return orjson.dumps(damaged(orjson.loads(data), random))

    for _ in range(25):
        session = agent(user, workspace)
        session.load_rules("AGENTS.md")
        session.turns(3)
        if hasattr(session, "compact"):
            session.compact()
        session.turn(missed=True)
        if isinstance(session, LineSession):
            session.path.write_bytes(b"\n".join(map(redone, session.path.read_bytes().splitlines())))
        elif isinstance(session, Cline):
            session.path.write_bytes(redone(session.path.read_bytes()))
        else:
            for row, data in session.run("SELECT id, data FROM message WHERE session_id = ?", session.id):
                session.run("UPDATE message SET data = ? WHERE id = ?", redone(data).decode(), row)
    history = await import_history(client)
    assert not history.problems and skipped(history) and 50 < history.new_requests <= 125
    stored = b"".join(path.read_bytes() for path in home.state_dir.rglob("*") if path.is_file())
    assert SECRET.encode() not in stored


@pytest.mark.parametrize("agent", [agent for agent in AGENTS if issubclass(agent, LineSession)])
def test_reading_in_any_pieces_gives_what_reading_at_once_does(agent, user, workspace):
    random, session = Random(1), agent(user, workspace, days_ago=1).turns(3)
    session.effort = "low"
    session.turn(after=4000)
    session.turns(3)
    [reader] = [each for each in READERS if each.agent == agent.agent]
    whole = session.path.read_bytes()

    def read(cuts: list[int]) -> list:
        state, requests = {}, []
        for cut in [*sorted(cuts), len(whole)]:
            session.path.write_bytes(whole[:cut])
            reading = Reading(session.path, Environment(str(user), {}), orjson.loads(orjson.dumps(state)))
            requests += [each for batch in reader.read(reading) for part in batch for each in part.requests]
            state = reading.state
        return requests

    at_once = read([])
    assert len(at_once) == 7
    for _ in range(20):
        assert read(random.sample(range(len(whole)), 12)) == at_once
