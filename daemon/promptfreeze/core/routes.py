"""A resolved route, and what is known about its cache."""

from typing import Literal

from attrs import evolve, frozen

from promptfreeze_protocol.models.inputs import ApiFormat, Rollout, RouteInfo

from .redaction import redacted_url, variable_name

LATE_UPDATES = "late_updates"
"""Among a route's dropped fields: appended tools and efforts, and the betas that they need."""


@frozen
class Facts:
    """How one model behaves behind one endpoint."""

    caching: Literal["none", "implicit", "markers", "breakpoints"] = "implicit"
    """`markers` cache only where asked (Anthropic); `breakpoints` add to implicit caching (OpenAI)."""
    min_cached_tokens: int | None = None
    read_granularity: int = 1
    """Reads are rounded down to a multiple of this many tokens."""
    ttl_seconds: float | None = None
    long_ttl_seconds: float | None = None
    can_prewarm: bool = False
    cache_key: Literal["none", "routes", "partitions"] = "none"
    binds_reasoning: bool = False
    late_instructions: bool = False
    """The model takes a system message in the middle of its history. Likewise tools, and a new effort."""
    late_tools: bool = False
    late_effort: bool = False
    needs_key: bool = True
    takes_images: bool = True
    takes_pdfs: bool = True
    max_image_bytes: int | None = None
    """Of one image's base64 text."""
    max_image_side: int | None = None
    input_budget_tokens: int | None = None
    quote_budget_tokens: int = 8_000
    quotes_budget_tokens: int = 32_000
    max_markers: int = 4
    look_back: int = 20
    """How many positions, its own included, a marker searches for an earlier entry."""
    diagnostics: bool = False
    """The provider can say why a request missed."""
    max_output_tokens: int = 8_192
    """The default where the API demands a limit."""
    thinking: Literal["adaptive", "budget", "effort", "switch"] = "adaptive"
    """How the model's thinking is turned on or off: Claude's two ways, OpenAI's, and DeepSeek's."""
    requires_reasoning: bool = False
    """Every earlier answer needs a `reasoning_content`, even one that another model wrote."""
    signs_calls: bool = False
    """Every earlier answer's first call needs Gemini's thought signature."""
    anthropic_version: str | None = None
    """For an endpoint that needs another than the current one."""
    key_header: Literal["authorization", "x-api-key", "api-key"] = "authorization"
    system_role: Literal["system", "developer"] = "system"
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    stores_responses: bool = False
    """Responses are retained unless the request declines, which ours do."""
    encrypts_reasoning: bool = False
    proxy: str | None = None
    ca_file: str | None = None


@frozen
class Route:
    provider: str
    model: str
    api: ApiFormat | None
    """None where the provider speaks an API that we only read usage from."""
    base_url: str | None
    rollout: Rollout
    verified: bool
    facts: Facts
    name: str | None = None
    api_key_env: str | None = None
    dropped_fields: tuple[str, ...] = ()

    @property
    def endpoint(self) -> str:
        """Names the cache that a request meets: the same model through a reseller is another one."""
        return f"{self.api or self.provider} {redacted_url(self.base_url or '')} {self.model}"

    @property
    def sends_late_updates(self) -> bool:
        return self.rollout == "enabled" and LATE_UPDATES not in self.dropped_fields

    def redacted(self) -> "Route":
        base_url = self.base_url and redacted_url(self.base_url)
        return evolve(self, base_url=base_url, api_key_env=variable_name(self.api_key_env))

    @property
    def label(self) -> str:
        return self.name or f"{self.provider}/{self.model}"

    def info(self) -> RouteInfo:
        return RouteInfo(
            name=self.name,
            provider=self.provider,
            model=self.model,
            api=self.api,
            base_url=self.base_url,
            rollout=self.rollout,
            verified=self.verified,
            api_key_env=self.api_key_env,
            dropped_fields=list(self.dropped_fields),
        )
