"""No change to what is stored passes unseen."""

import re
from pathlib import Path

import orjson
import pytest

from promptfreeze.adapters.store import migrations, records
from promptfreeze.core.threads.records import DraftRecord

from .stored_fields import REQUIRED, Field, current, listed, unsafe_changes

TITLE = "TaskRecord.title"


def test_stored_fields_keep_their_names_types_and_defaults():
    assert not unsafe_changes(listed(), current()), "Write a migration, then edit stored_fields.txt."


def test_every_stored_field_is_listed():
    assert not current().keys() - listed().keys(), "Run `python -m tests.store.stored_fields`."


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda fields: fields.update({"TaskRecord.name": fields.pop(TITLE)}), "renamed or removed"),
        (lambda fields: fields.update({TITLE: fields[TITLE]._replace(default='""')}), "had the default null"),
        (lambda fields: fields.update({TITLE: Field(frozenset({"str"}), "null")}), "no longer takes"),
        (lambda fields: fields.update({"TaskRecord.age": Field(frozenset(), REQUIRED)}), "has no default"),
    ],
)
def test_the_guard_sees_each_kind_of_change(change, words):
    changed = current()
    change(changed)
    [found] = unsafe_changes(current(), changed)
    assert words in found


def test_defaults_are_written_out():
    assert orjson.loads(records.dump(DraftRecord())) == {"text": "", "quotes": [], "origin_comment": None}


def test_migrations_are_numbered_without_a_gap_or_a_repeat():
    assert [int(step.name[:4]) for step in migrations.STEPS] == list(range(1, migrations.STORE_VERSION + 1))


def test_every_insert_names_its_columns():
    for file in Path(migrations.__file__).parents[1].rglob("*.py"):
        assert not re.search(r"INTO \w+ (VALUES|SELECT)", file.read_text(encoding="utf-8")), file
