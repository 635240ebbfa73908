"""A daemon that answers may still be unable to work. So `doctor` has it record a request."""

import tempfile
from pathlib import Path

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs

_INPUTS = {"route": {"provider": "anthropic", "model": "claude-sonnet-4-5"}}
_USAGE = {"input_tokens": 10, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}


async def recording_failure(client: Client) -> str | None:
    """Why the daemon cannot record a request, if it cannot."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            task = await client.open_task(
                workspace=Path(folder).as_uri(), inputs=Inputs.model_validate(_INPUTS)
            )
            try:
                await client.report_usage(task_id=task.task_id, usage=_USAGE)
                recorded = (await client.list_attempts(task_id=task.task_id)).attempts
            finally:
                await client.delete_task(task_id=task.task_id)
        except Refusal as refusal:
            # The config has a check of its own.
            return None if refusal.reason == Reason.CONFIG_INVALID else refusal.message
    return None if recorded else "The request was not there afterwards."
