"""What stands between an agent's model call and the upstream. It loads nothing that parses a request."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from promptfreeze_protocol.home import Home

from .upstream import Headers

if TYPE_CHECKING:
    from promptfreeze.gateway.freeze.stage import FreezingStage


class Outgoing(NamedTuple):
    headers: Headers
    body: bytes
    freezing: dict[str, Any] | None = None
    """What the daemon is told of it."""
    own_body: bytes | None = None
    """The agent's, where it has another prompt."""


class Exchange:
    """A request that goes out as it is, once."""

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing

    def may_retry(self, status: int) -> bool:
        return False

    def retry(self, status: int, error: bytes, encoding: str) -> bool:
        """Whether `outgoing` is now another request, to be sent in place of the refused one."""
        return False

    def accepted(self) -> None:
        """The upstream has taken it, and the agent has seen nothing of the answer yet."""


class Stage:
    def __init__(self, workspace: Callable[[], Path], *, freezes: bool) -> None:
        self._workspace, self._home = workspace, Home.from_environment()
        self.freezes = freezes
        self.may_thaw = (self._home.state_dir / "frozen").is_dir()
        """A conversation that was frozen before may need help to go on without."""

    def prepare(self) -> None:
        """So that the first request does not wait for the imports."""
        if self.freezes:
            _ = self.freezing

    @cached_property
    def freezing(self) -> "FreezingStage":
        from promptfreeze.gateway.freeze.stage import FreezingStage

        return FreezingStage(self._home, self._workspace())


def freezes_by_default() -> bool:
    """Raises `Refusal` for a config that mentions it, and cannot be used."""
    path = Home.from_environment().config_path
    with suppress(OSError):
        # Reading the config properly would slow every start. A file may be in UTF-16.
        if path.is_file() and b"freeze" in path.read_bytes().replace(b"\0", b""):
            from promptfreeze.adapters.config_file import parse_config, read_config_text

            return parse_config(read_config_text(path)).gateway.freeze
    return False
