"""The models that the simulator serves. Prices are USD per million tokens."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Model:
    caching: Literal[
        "markers", "breakpoints", "intervals", "none"
    ]  # Claude; gpt-5.6 on; earlier GPT; no cache
    input_price: float
    output_price: float
    read_ratio: float
    minimum: int = 1024
    context: int = 1_000_000
    long_context: tuple[int, float, float] | None = (
        None  # above these prompt tokens: input and output factors
    )
    keeps_reasoning: bool = True  # false: a plain user turn discards earlier reasoning
    # Claude
    binds_thinking: bool = False
    system_messages: bool = False
    late_effort: bool = False  # also GPT
    forced_tools: bool = True
    thinking_modes: tuple[str, ...] = ("adaptive", "disabled")
    prefill: bool = False
    # GPT
    interval: int = 2048
    retentions: tuple[str, ...] = ("in_memory", "24h")
    instructions_last: bool = False


_OPUS_5 = Model("markers", 5, 25, 0.1, minimum=512, system_messages=True, late_effort=True)
_CLAUDE_5_5 = replace(_OPUS_5, binds_thinking=True, forced_tools=False, thinking_modes=("adaptive",))
_CLAUDE_4_5 = Model(
    "markers",
    3,
    15,
    0.1,
    context=200_000,
    keeps_reasoning=False,
    prefill=True,
    thinking_modes=("enabled", "disabled"),
)
_OPUS_5_5 = replace(_CLAUDE_5_5, input_price=4, output_price=20, read_ratio=0.05)
_SONNET_5_5 = replace(_CLAUDE_5_5, input_price=2, output_price=10, read_ratio=0.05)
_GPT_TIER = (272_000, 2, 1.5)
_GPT_6 = Model("breakpoints", 2, 10, 0.05, long_context=_GPT_TIER, late_effort=True)

MODELS = {
    "claude-opus-5-6": _OPUS_5_5,
    "claude-sonnet-5-6": _SONNET_5_5,
    "claude-opus-5-5": _OPUS_5_5,
    "claude-sonnet-5-5": _SONNET_5_5,
    "claude-haiku-5-5": replace(
        _OPUS_5, input_price=0.1, output_price=0.5, binds_thinking=True, long_context=(100_000, 5, 5)
    ),
    "claude-opus-5": _OPUS_5,
    "claude-sonnet-5": Model("markers", 2, 10, 0.1),
    "claude-sonnet-4-6": Model("markers", 3, 15, 0.1, thinking_modes=("adaptive", "enabled", "disabled")),
    "claude-sonnet-4-5": _CLAUDE_4_5,
    "claude-haiku-4-5": replace(_CLAUDE_4_5, input_price=1, output_price=5, minimum=4096),
    "gpt-5.5": Model(
        "intervals", 5, 30, 0.1, long_context=_GPT_TIER, keeps_reasoning=False, retentions=("24h",)
    ),
    "gpt-5.6-sol": Model("breakpoints", 5, 30, 0.1, long_context=_GPT_TIER),
    "gpt-6-luna": Model("breakpoints", 0.1, 0.5, 0.1, late_effort=True),
    "gpt-6.1-terra": replace(_GPT_6, input_price=1, output_price=5),
    "gpt-6.1-sol": _GPT_6,
    "gpt-6.2-sol": replace(_GPT_6, instructions_last=True),
    "gpt-6.2-astra": replace(_GPT_6, input_price=8, output_price=40, instructions_last=True),
}
