"""What the providers' own codes for a miss mean. Resellers pass them on, so one table serves every API."""

from promptfreeze_protocol.models.causes import Cause, CauseKind
from promptfreeze_protocol.models.usage import Diagnosis

_DIAGNOSES: dict[str, tuple[CauseKind, str | None]] = {
    "model_changed": ("model_switch", None),
    "tools_changed": ("tools_changed", None),
    "system_changed": ("system_changed", None),
    "messages_changed": ("history_changed", None),
    "input_changed": ("history_changed", None),
    "context_compacted": ("history_changed", None),
    "prompt_cache_key_changed": ("setting_changed", "prompt_cache_key"),
    "text_format_changed": ("setting_changed", "text.format"),
    "reasoning_effort_changed": ("effort_switch", "reasoning.effort"),
    "verbosity_changed": ("setting_changed", "text.verbosity"),
    "service_tier_changed": ("setting_changed", "service_tier"),
}


def diagnosed_cause(diagnosis: Diagnosis) -> Cause | None:
    known = _DIAGNOSES.get(diagnosis.code)
    return Cause(kind=known[0], setting=known[1]) if known else None
