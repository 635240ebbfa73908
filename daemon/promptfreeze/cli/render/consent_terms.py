"""What a user agrees to with each keep-warm consent."""

from promptfreeze.core.config import KeepWarmConfig
from promptfreeze.core.wording import dollars

_PINGS = """\
Pings spend your money. While a conversation pauses, promptfreeze sends its last request again,
with your key, asking for no output. Each ping is billed as a cache read, and keeps the prompt in
the provider's cache. Pings stop at break-even, when the session ends, at {gap} in one pause and
at {daily} in 24 hours. If the provider has dropped the entry early, a ping is billed as a write of
the whole prompt. That can pass a cap, once for each conversation that is being pinged."""
_LONG_TTL = """\
The longer TTL lets the provider keep your prompts cached for longer: 1 hour instead of 5 minutes
at Anthropic, 12 hours instead of 30 minutes at OpenAI. Check that your data-retention terms allow
it. Writes then cost 1.6 to 2 times as much. Once you have a record of a few pauses, it is
used only while that record shows it to be cheaper."""


def new_terms(before: KeepWarmConfig, after: KeepWarmConfig) -> dict[str, str]:
    """By the question that asks for them."""
    terms = {}
    if after.pings > before.pings:
        terms["Allow pings?"] = _PINGS.format(
            gap=dollars(after.gap_cap_usd), daily=dollars(after.daily_cap_usd)
        )
    if after.long_ttl > before.long_ttl:
        terms["Allow the longer TTL?"] = _LONG_TTL
    return terms
