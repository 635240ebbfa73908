"""Anthropic's usage. One request can run the model several times, and run other models too."""

from promptfreeze.providers.decode.counts import checked_usage, count, objects, total
from promptfreeze.providers.raw_request import field_of, without
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.usage import Counts, StepKind, Usage, UsageStep

_KINDS: dict[object, StepKind] = {
    "compaction": "compaction",
    "advisor_message": "advisor",
    "fallback_message": "fallback",
}
# Any other refusal that comes before the first token of output is free.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


def read_usage(raw: JsonObject, response: JsonObject) -> Usage:
    """`response` says why a model refused. It is empty where only the usage is known."""
    usage = _counted(raw)
    runs = [(_KINDS.get(str(run.get("type")), "message"), run) for run in objects(raw.get("iterations"))]
    if not any(kind in ("message", "fallback") for kind, _ in runs):
        kind: StepKind = "sum" if _ran_server_tools(raw, response) else "message"
        runs.append((kind, without(raw, "model")))
    if len(runs) == 1 and runs[0][0] == "message" and response.get("stop_reason") != "refusal":
        return usage
    free = _free_runs(runs, response)
    if doubt := usage.doubt or next(filter(None, (_counted(run).doubt for _, run in runs)), None):
        unknown = dict.fromkeys(("read_tokens", "written_tokens", "long_written_tokens"))
        return usage.model_copy(update=unknown | {"doubt": doubt})
    steps = [_step(kind, run, billed=index not in free) for index, (kind, run) in enumerate(runs)]
    model = next((step.model for step in steps if step.kind == "fallback"), None) or usage.model
    return usage.model_copy(update=_as_one_prompt(steps) | {"steps": steps, "model": model})


def _ran_server_tools(raw: JsonObject, response: JsonObject) -> bool:
    """Only searches and fetches are counted. Tool search, code execution and MCP show in the content."""
    uses = raw.get("server_tool_use")
    blocks = (block.get("type") for block in objects(response.get("content")))
    is_counted = isinstance(uses, dict) and any(uses.values())
    return is_counted or any(kind in ("server_tool_use", "mcp_tool_use") for kind in blocks)


def _counted(raw: JsonObject) -> Usage:
    given, output = count(raw, "input_tokens"), count(raw, "output_tokens")
    read = count(raw, "cache_read_input_tokens")
    short, long = (count(raw, f"cache_creation.ephemeral_{ttl}_input_tokens") for ttl in ("5m", "1h"))
    written = count(raw, "cache_creation_input_tokens")
    written = written or total((short, long)) or written
    prompt = total((given, read, written))
    return checked_usage(raw, prompt, read=read, written=written, long_written=long, output=output)


def _free_runs(runs: list[tuple[StepKind, JsonObject]], response: JsonObject) -> set[int]:
    """Those that a model refused before any output, for a reason that is not billed."""
    own = [index for index, (kind, _) in enumerate(runs) if kind not in ("compaction", "advisor")]
    answering = runs[own[-1]][1].get("model")
    has_fallback = runs[own[-1]][0] == "fallback"
    declined = [index for index in own[:-1] if has_fallback and runs[index][1].get("model") != answering]
    # A model's last run is the one that it declined in, and a block follows each.
    last_runs = {str(runs[index][1].get("model")): index for index in declined}.values()
    blocks = [block for block in objects(response.get("content")) if block.get("type") == "fallback"]
    reasons = dict.fromkeys(last_runs) | dict(
        zip(last_runs, (b.get("trigger") for b in blocks), strict=False)
    )
    if response.get("stop_reason") == "refusal":
        reasons[own[-1]] = response.get("stop_details")
    return {
        index
        for index, reason in reasons.items()
        if not runs[index][1].get("output_tokens") and field_of(reason, "category") not in _BILLED_REFUSALS
    }


def _step(kind: StepKind, run: JsonObject, *, billed: bool) -> UsageStep:
    counts = _counted(run).model_dump(include=set(Counts.model_fields))
    model = run.get("model")
    return UsageStep(kind=kind, billed=billed, model=model if isinstance(model, str) else None, **counts)


def _as_one_prompt(steps: list[UsageStep]) -> JsonObject:
    """The first run shows what the cache held. The last shows the prompt, and what is cached now."""
    own = [step for step in steps if step.kind not in ("compaction", "advisor")]
    last = own[-1]
    # A compaction or a fallback starts another prefix.
    same_model = [step for step in own if last.kind != "fallback" or step.model == last.model]
    first = next(step for step in same_model if step.prompt_tokens <= last.prompt_tokens)
    read, written = first.read_tokens, last.written_tokens
    if read is not None and written is not None:
        written = max(0, (last.read_tokens or 0) + written - read)
    return {
        "prompt_tokens": last.prompt_tokens,
        "read_tokens": read,
        "written_tokens": written,
        # Server tools' results are cached for five minutes, whatever the markers ask.
        "long_written_tokens": first.long_written_tokens and min(first.long_written_tokens, written or 0),
        "output_tokens": total(step.output_tokens for step in steps),
    }
