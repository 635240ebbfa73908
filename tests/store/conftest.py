"""The store that the first release wrote, moved into a test's own home, beside a simulator that it warmed."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import orjson
import pytest

from promptfreeze_protocol.client import Client
from tests.simulator import Simulator
from tests.support import Clock, in_process_daemon, write_config

FOLDER = Path(__file__).with_name("version_1")
RECORD = lzma.decompress((FOLDER / "record.json.xz").read_bytes()).decode()


def in_json(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


@pytest.fixture
def store(home) -> Path:
    return home.state_dir / "promptfreeze.db"


@pytest.fixture
def clock():
    return Clock(orjson.loads(RECORD)["now"])


@pytest.fixture
async def sim(clock):
    async with Simulator(clock=clock) as sim:
        yield sim


@pytest.fixture
def released(home, store, workspace, sim, clock):
    """What `version_1/make.py` recorded. Only the workspace's path and the simulator's port are changed."""
    old = orjson.loads(RECORD)
    moves = {
        f"file://{old['workspace']}": workspace.as_uri(),
        old["workspace"]: in_json(str(workspace)),
        old["url"]: sim.url,
    }

    def moved(text: str) -> str:
        for before, after in moves.items():
            text = text.replace(before, after)
        return text

    record = orjson.loads(moved(RECORD))
    home.make_private()
    store.write_bytes(lzma.decompress((FOLDER / "store.db.xz").read_bytes()))
    with closing(sqlite3.connect(store)) as db, db:
        db.create_function("moved", 1, lambda blob: blob and moved(blob.decode()).encode())
        blobs = (
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
        )
        for table, column in db.execute(blobs).fetchall():
            db.execute(f"UPDATE {table} SET {column} = moved({column})")
        db.execute("UPDATE tasks SET workspace = ?", [str(workspace)])
        db.execute("UPDATE probes SET endpoint = replace(endpoint, ?, ?)", [old["url"], sim.url])
        db.execute("UPDATE last_config SET text = ?", [record["config"]])
    write_config(home, record["config"])
    files = {workspace / name: text for name, text in record["files"].items()}
    for task_id, text in old["contexts"].items():
        files[home.state_dir / "tasks" / task_id / "context.json"] = moved(text)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    for clock.now, api, headers, body in record["sent"]:
        sim.send(api, body, headers)
    clock.now = record["now"]
    return record


@pytest.fixture
async def upgraded(released, home, workspace, clock):
    async with in_process_daemon(home, clock), await Client.connect([workspace], home, False) as client:
        yield client
