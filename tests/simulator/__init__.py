"""A provider on loopback: Anthropic Messages, OpenAI Chat and OpenAI Responses, with their caches and rules.

It follows the providers' documents and shares no code with the product, so that it can disagree.

    async with Simulator() as sim:           # in a synchronous test: `with Simulator() as sim:`
        sim.enqueue(Reply(Reasoning("hm"), ToolCall("read", {"path": "a"})), rate_limit(2), "Done.")
        ...                                  # base URL: sim.url (Anthropic), sim.url + "/v1" (OpenAI)
        sim.advance(301)                     # the clock moves only here, unless you pass `clock=time.time`
        assert sim.requests[1].extends(sim.requests[0]) and not sim.rejections
        assert sim.requests[1].usage.read > 0 and sim.bill.total_cost < 1

- Replies come from the queue, then from `sim.responder(record)`, then default to "OK.".
- Faults are queued too: `HttpError`, `rate_limit`, `spend_cap`, `overloaded`, `cache_field_unsupported`,
  `StreamError`, `Drop`, `Gate`, `Reply(usage=False)`. `Reply(..., fault=...)` chooses the reply that breaks.
- `sim.arrived(n)`, `gate.reached` and `gate.disconnected` can be awaited, or blocked on with `.wait()`.
- `sim.requests` holds model calls, `sim.other_requests` the rest, `sim.rejections` those that broke a rule.
- A block costs one token per 4 characters of `block.text`, rounded up (`text_of(1000)` is 1,000 tokens); an
  image or file costs 1,000. Nothing else is counted.
- A `Drop` or `StreamError` is billed for its input only.
- Models are in `models.py`; add one with `sim.add_model("mine", like="gpt-5.5", context=8000)`.
- `Simulator(reseller=Reseller(...))` plays a third party. `Provider().send(api, body)` is the same provider
  without HTTP; pass `keep_prompts=False` for long runs.
- `sdk_types.validate_request(api, body)` checks a body against the official SDKs' types.
- By hand: `python -m tests.simulator --port 8400`.
"""

from .billing import Bill, Usage
from .models import MODELS, Model
from .prompt import ANTHROPIC, APIS, CHAT, RESPONSES, Block, count_tokens, text_of
from .provider import Provider
from .record import Record
from .script import (
    Drop,
    Gate,
    HttpError,
    Reasoning,
    Reply,
    Reseller,
    StreamError,
    ToolCall,
    Unknown,
    cache_field_unsupported,
    overloaded,
    rate_limit,
    spend_cap,
)
from .server import Simulator

__all__ = [
    "ANTHROPIC", "APIS", "CHAT", "MODELS", "RESPONSES", "Bill", "Block", "Drop", "Gate", "HttpError", "Model",
    "Provider", "Reasoning", "Record", "Reply", "Reseller", "Simulator", "StreamError", "ToolCall", "Unknown",
    "Usage", "cache_field_unsupported", "count_tokens", "overloaded", "rate_limit", "spend_cap", "text_of",
]  # fmt: skip
