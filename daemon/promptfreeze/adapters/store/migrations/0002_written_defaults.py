"""Version 1 left out each field that had its default, so a changed default would have changed old records."""

import sqlite3
from collections.abc import Callable
from typing import Any

from . import edit_records

_Fill = Callable[[Any], None]


def _filler(nulls: str, defaults: dict[str, object], **nested: _Fill) -> _Fill:
    defaults = dict.fromkeys(nulls.split()) | defaults

    def fill(record: Any) -> None:
        for name, default in defaults.items():
            record.setdefault(name, {} if default == {} else default)
        for name, fill_nested in nested.items():
            value = record[name]
            for each in value if isinstance(value, list) else [value]:
                if each is not None:
                    fill_nested(each)

    return fill


_SNAPSHOT = _filler("cache_namespace route_name", {"amendments": [], "epoch": 0, "changed": []})
_TASK_RECORD = _filler(
    "title parent_id compacted_thread_id",
    {"inputs": {}, "kind": "managed", "closed": False},
    snapshot=_SNAPSHOT,
)
_ITEM = _filler("path", {"listed": False})
_SECTION = _filler("", {"items": []}, items=_ITEM)
_SENT = _filler("response_id", {"native_tools": True, "overridden": False})
_FACTS = _filler(
    "min_cached_tokens ttl_seconds long_ttl_seconds max_image_bytes max_image_side "
    "input_budget_tokens proxy ca_file",
    {
        "caching": "implicit",
        "read_granularity": 1,
        "can_prewarm": False,
        "cache_key": "none",
        "binds_reasoning": False,
        "needs_key": True,
        "takes_images": True,
        "takes_pdfs": True,
        "quote_budget_tokens": 8000,
        "quotes_budget_tokens": 32000,
        "max_markers": 4,
        "look_back": 20,
        "diagnostics": False,
        "max_output_tokens": 8192,
        "thinking": "adaptive",
        "requires_reasoning": False,
        "signs_calls": False,
        "anthropic_version": "2026-10-21",
        "key_header": "authorization",
        "system_role": "system",
        "max_tokens_field": "max_tokens",
        "stores_responses": False,
        "encrypts_reasoning": False,
    },
)
_ROUTE = _filler("name api_key_env", {"dropped_fields": []}, facts=_FACTS)
_REQUEST_SPEC = _filler(
    "cache_key previous_response_id",
    {"epoch": 0, "inherited": 0, "turn_start": 0, "throwaway": 0, "long_ttl": False},
    route=_ROUTE,
)
_SHAPE = _filler(
    "previous_attempt_id history_differs_at resumes_attempt_id",
    {"long_ttl": False, "has_images": False, "forked": False, "breaks": [], "sources": []},
)
_OPEN_REQUEST = _filler(
    "compact_at_tokens acknowledged_at",
    {"tries": 0},
    snapshot=_SNAPSHOT,
    spec=_REQUEST_SPEC,
    shape=_SHAPE,
    sent=_SENT,
)
_THREAD_RECORD = _filler(
    "title parent_thread_id fork_message_id fork_anchor head_id last_sent request",
    {"message_count": 0, "breaks": [], "recoveries": []},
    last_sent=_SENT,
    request=_OPEN_REQUEST,
)
_NOTE = _filler("", {"key": "", "version": ""})
_ENTRY = _filler("note keep_from_id sent", {}, note=_NOTE, sent=_SENT)
_DRAFT_RECORD = _filler("origin_comment", {"text": "", "quotes": []})
_CACHE_ENTRY = _filler(
    "ttl_seconds tools_hash system_hash params_hash snapshot_hash",
    {"long_ttl": False, "has_images": False, "in_fork": False, "pinged": False, "missed_tokens": 0},
)
_EVIDENCE = _filler(
    "warning",
    {
        "status": "waiting",
        "counts_missing": False,
        "samples": 0,
        "rates": [],
        "losses": [],
        "low_row": 0,
        "low_row_best": 0,
    },
)
_TOTALS = _filler(
    "last_miss warm_until",
    {
        "evidence": {},
        "long_ttl": False,
        "attempts": 0,
        "unpriced": 0,
        "total": 0.0,
        "avoidable": 0.0,
        "subscription": False,
        "pings": 0,
        "ping_cost": 0.0,
        "saved_by_pings": 0.0,
    },
    evidence=_EVIDENCE,
)
_CONVERSATION = _filler(
    "last response", {"is_subagent": False, "turns": [], "calls_tools": False, "compacted": False}
)
_PROBE_EVIDENCE = _filler("refusal", {"hit_share": 1.0, "usages": []})
_RECORDS = {
    "tasks": _TASK_RECORD,
    "sections": _SECTION,
    "threads": _THREAD_RECORD,
    "messages": _ENTRY,
    "drafts": _DRAFT_RECORD,
    "accounts": _TOTALS,
    "attempt_routes": _ROUTE,
    "conversations": _CONVERSATION,
    "probes": _PROBE_EVIDENCE,
}


def migrate(connection: sqlite3.Connection) -> None:
    for table, fill in _RECORDS.items():
        edit_records(connection, table, fill)
    edit_records(connection, "attempts", _CACHE_ENTRY, column="footprint")
    # These covered the defaults of a call's parameters, and so differ once a call has gained one.
    connection.execute("UPDATE commands SET fingerprint = ''")
