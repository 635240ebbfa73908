"""Claude Code's file of model calls outside the conversation, which alone has the usage of a compaction."""

from contextlib import suppress

from promptfreeze.core.transcripts import LoggedRequest
from promptfreeze.providers.decode.usage import read_usage

from .lines import records_in
from .reader import MISSHAPEN, label, name, request_id, seconds


def side_calls(path: str) -> list[LoggedRequest]:
    """One record says what was sent, and a later one what came."""
    calls, waiting = [], []
    for record in records_in(path):
        with suppress(*MISSHAPEN):
            call = record["attachment"]
            if "sent" in call:
                waiting.append((seconds(record["timestamp"]), label(call["sent"]["model"])))
            if "came" in call:
                started_at, model = waiting.pop(0)
                own_id, usage = (
                    request_id(started_at, name(call["came"]["requestId"])),
                    read_usage(call["came"]["usage"]),
                )
                request = LoggedRequest(own_id, started_at, "anthropic", model, usage, purpose="side")
                calls.append(
                    request._replace(purpose="compaction") if call["source"] == "compact" else request
                )
    return calls
