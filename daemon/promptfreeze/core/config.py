"""The shape of `config.toml`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from promptfreeze_protocol.models.base import JsonObject, Params
from promptfreeze_protocol.models.inputs import Inputs, RouteSpec


class Prices(Params):
    """US dollars per million tokens."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    read: NonNegativeFloat | None = None
    write: NonNegativeFloat | None = None
    long_write: NonNegativeFloat | None = None


class RouteConfig(RouteSpec):
    api_key_env: str | None = None
    facts: JsonObject = {}
    """Overrides of the built-in provider facts."""
    prices: Prices | None = None
    fee_percent: NonNegativeFloat = 0


class KeepWarmConfig(Params):
    pings: bool = False
    """Consent to spend."""
    long_ttl: bool = False
    """Consent to longer retention."""
    gap_cap_usd: NonNegativeFloat = 0.50
    daily_cap_usd: NonNegativeFloat = 2.00


class GatewayConfig(Params):
    freeze: bool = False
    """The default of `--freeze`."""


class Config(Params):
    version: Literal[1] = 1
    transport: Literal["auto", "tcp"] = "auto"
    idle_exit_seconds: PositiveFloat = 600
    stall_seconds: PositiveFloat = 300
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    allowed_folders: list[str] = []
    defaults: Inputs = Field(default_factory=Inputs)
    profiles: dict[str, Inputs] = {}
    routes: dict[str, RouteConfig] = {}
    route_groups: dict[str, list[str]] = {}
    """Routes to one model. A new task that names the group takes the cheapest verified one."""
    keep_warm: KeepWarmConfig = Field(default_factory=KeepWarmConfig)
    gateway: GatewayConfig = Field(default_factory=GatewayConfig)
