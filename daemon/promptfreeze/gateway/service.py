"""A running gateway: one loopback address for each upstream, and one analyst for them all."""

from collections.abc import Callable, Iterable
from pathlib import Path

from promptfreeze.core.wording import plural
from promptfreeze_protocol.errors import Reason, Refusal

from .chains import is_gateway
from .proxy.exchange import Stage
from .proxy.forwarder import Forwarder
from .proxy.tap import Tap
from .proxy.upstream import Upstream


class Gateway:
    def __init__(self, workspace: Callable[[], Path], *, quiet: bool, freezes: bool = False) -> None:
        """`workspace` is asked for when the first address opens."""
        self._workspace = workspace
        self._quiet = quiet
        self._stage = Stage(workspace, freezes=freezes)
        self._tap: Tap | None = None
        self._forwarders: dict[str, Forwarder] = {}

    async def open(self, base_url: str, port: int = 0) -> str:
        """The address that an agent takes in place of `base_url`."""
        upstream = Upstream(base_url)
        if upstream.base_url not in self._forwarders:
            self._tap = self._tap or Tap(self._workspace(), quiet=self._quiet)
            self._stage.prepare()
            forwarder = Forwarder(upstream, self._tap, self._stage)
            await forwarder.start(port)
            if is_gateway(upstream.origin):
                await forwarder.close()
                message = "The upstream is itself a promptfreeze gateway, and one is enough."
                raise Refusal(Reason.INVALID_ROUTE, message)
            self._forwarders[upstream.base_url] = forwarder
        return self._forwarders[upstream.base_url].address

    def guard(self, guessed: Iterable[str]) -> None:
        """Nobody chose these makers' base URLs, so only the makers' own keys may go there."""
        for base_url in guessed:
            self._forwarders[base_url].is_guessed = True

    @property
    def guessed(self) -> list[str]:
        return [base_url for base_url, forwarder in self._forwarders.items() if forwarder.is_guessed]

    @property
    def ports(self) -> dict[str, int]:
        """By the upstream's base URL."""
        return {base_url: forwarder.port for base_url, forwarder in self._forwarders.items()}

    @property
    def freezes(self) -> bool:
        return self._stage.freezes

    @property
    def is_busy(self) -> bool:
        return any(forwarder.under_way for forwarder in self._forwarders.values())

    async def stop_listening(self) -> None:
        for forwarder in self._forwarders.values():
            await forwarder.stop_listening()

    async def drain(self) -> None:
        """Waits for the answers that are under way now."""
        for ended in [each for forwarder in self._forwarders.values() for each in forwarder.under_way]:
            await ended.wait()

    async def close(self) -> None:
        for forwarder in self._forwarders.values():
            await forwarder.close()

    def finish(self, tell: Callable[[list[str]], None] = lambda _: None) -> None:
        """Blocks until the last reports are with the daemon, or it has stopped taking them."""
        if self._tap:
            self._tap.finish(
                lambda: tell(["Waiting for the daemon to record the last requests. Ctrl-C skips."])
            )

    def summary(self, hint: str) -> list[str]:
        """Once it has finished. `hint` says why there may have been no request."""
        if not (self._forwarders and (tap := self._tap)):
            return []
        lines = [forwarder.held_back for forwarder in self._forwarders.values() if forwarder.held_back]
        for status, count in tap.failures.most_common():
            what = f"answered {status} to" if status else "did not answer"
            lines.append(f"The upstream {what} {plural(count, 'request')}.")
        if tap.missed:
            lines.append(
                f"Passed on, but not recorded: {plural(tap.missed, 'request')}. {tap.cause_of_missed}"
            )
        lines += tap.summary_lines
        others = f", only {plural(tap.others, 'other request')}" if tap.others else ""
        return lines or [f"No model request was seen{others}. {hint}"]
