"""`tune.json` in the state folder: what `tune` has changed, oldest first."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson
from attrs import asdict

from promptfreeze.adapters.files.rewrite import rewrite
from promptfreeze_protocol.errors import Refusal

from .edits import Undo, read_settings, value_at

_NAME, _VERSION = "tune.json", 1


def read_journal(state_dir: Path) -> list[Undo]:
    path = state_dir / _NAME
    try:
        stored = orjson.loads(path.read_bytes())
        if stored["version"] == _VERSION:
            return [Undo(**each) for each in stored["edits"]]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError, KeyError):
        pass
    message = f"{path} is damaged, or from a newer version. Delete it to go on without `tune --undo`."
    raise Refusal("journal_unusable", message)


def write_journal(state_dir: Path, edits: Sequence[Undo]) -> None:
    rewrite(
        state_dir / _NAME, orjson.dumps({"version": _VERSION, "edits": list(map(asdict, edits))}).decode()
    )


def applied_ttls(state_dir: Path) -> dict[str, bool]:
    """By action, for each TTL that `tune` has set and that still stands: whether it is the longer one."""
    applied = {}
    with suppress(Refusal):
        for each in read_journal(state_dir):
            ttl, path = each.value.get("ttl") if isinstance(each.value, dict) else each.value, Path(each.path)
            if ttl in ("5m", "1h") and value_at(path, read_settings(path), each.keys) == each.value:
                applied[each.action] = ttl == "1h"
    return applied
