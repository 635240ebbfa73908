"""A command about to be run, and what is changed about it."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import orjson
from attrs import define, field

from promptfreeze_protocol.errors import Refusal

_ASKING_SECONDS = 120
_PROXY_VARIABLES = ("http_proxy", "all_proxy", "https_proxy")
_TLS_CHECK_VARIABLES = ("NODE_TLS_REJECT_UNAUTHORIZED", "SSL_VERIFY")


class Unobservable(Exception):
    """The message says why the agent runs without a gateway. It never repeats a URL."""


class WouldLose(Unobservable):
    """The message names the policy or feature that a gateway would take from the agent."""

    def __str__(self) -> str:
        return f"{super().__str__()} `promptfreeze import` gets the figures from its transcripts instead."


@define
class Launch:
    command: list[str]
    """From the agent's own name on."""
    environment: dict[str, str]
    workspace: Path
    open_gateway: Callable[[str], Awaitable[str]]
    """From an upstream's base URL to the address that stands for it."""
    runner: list[str] = field(factory=list)
    """What stands before it, such as `npx -y`."""
    notes: list[str] = field(factory=list)
    hint: str = "It may have made none, or take its endpoint from a setting of its own."
    """Why no traffic may be seen."""
    is_pointed: bool = False
    guessed: list[str] = field(factory=list)
    """The upstreams that stand in for a base URL which the program may keep where we cannot see it."""
    skips_tls_checks: bool = False
    """By a setting of the agent's own."""

    async def gateway_to(self, upstream: str) -> str:
        is_unchecked = self.skips_tls_checks or any(
            is_off(self.environment.get(name)) for name in _TLS_CHECK_VARIABLES
        )
        if is_unchecked and upstream.strip().lower().startswith("https:"):
            raise Unobservable(
                "Certificate checks are switched off, and the gateway always makes them. "
                "Name your authority in SSL_CERT_FILE instead."
            )
        try:
            address = await self.open_gateway(upstream)
        except Refusal as refusal:
            raise Unobservable(refusal.message) from None
        self.is_pointed = True
        return address

    @property
    def end_of_options(self) -> int:
        return self.command.index("--", 1) if "--" in self.command[1:] else len(self.command)

    def options(self, *names: str) -> list[tuple[int, str]]:
        """Each value given to one of these options, with the index of the word that holds it."""
        found, words = [], self.command[: self.end_of_options]
        for index, word in enumerate(words[1:], 1):
            for name in names:
                if word == name and index + 1 < len(words):
                    found.append((index + 1, words[index + 1]))
                elif word.startswith(f"{name}=") or (len(name) == 2 and word.startswith(name) and word[2:]):
                    found.append((index, word.removeprefix(name).removeprefix("=")))
        return found

    def option(self, *names: str) -> str | None:
        return next((value for _, value in reversed(self.options(*names))), None)

    def first_of(self, *names: str) -> str | None:
        """The first of these flags or subcommands that the command has."""
        words = (word.partition("=")[0] for word in self.command[1 : self.end_of_options])
        return next((word for word in words if word in names), None)

    def work_in(self, folder: str | None) -> None:
        if folder and os.path.isdir(self.workspace / folder):
            self.workspace = (self.workspace / folder).resolve()

    def folder(self, variable: str, in_home: str) -> Path:
        return Path(self.environment.get(variable) or Path.home() / in_home)

    async def ask(
        self, *arguments: str, seconds: float = _ASKING_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        """Run another subcommand of the agent, which knows its own settings best."""
        words = [*self.runner, self.command[0], *arguments]
        try:
            return await asyncio.to_thread(
                subprocess.run,
                [os.path.abspath(shutil.which(words[0]) or words[0]), *words[1:]],
                cwd=self.workspace,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except (OSError, subprocess.TimeoutExpired):
            raise Unobservable(f"The agent did not answer `{' '.join(arguments)}`.") from None

    def exempt_from_proxy(self) -> None:
        """The agent must reach the gateway directly. The gateway then takes the proxy in its place."""
        variables = self.environment
        if self.is_pointed and any(name.lower() in _PROXY_VARIABLES for name in variables):
            fallback = variables.get("no_proxy") or variables.get("NO_PROXY")
            for name in ("no_proxy", "NO_PROXY"):
                listed = variables.get(name) or fallback
                variables[name] = listed if listed == "*" else ",".join(filter(None, (listed, "127.0.0.1")))


def is_off(value: object) -> bool:
    return str(value).lower() in ("0", "false", "no")


def text_of(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError as error:
        raise Unobservable(f"{path} cannot be read: {error.strerror}.") from None


def table(value: object, what: str) -> dict[str, Any]:
    """A part of an agent's settings that must map names to values. Empty if it is absent."""
    if not isinstance(value, dict | None):
        raise Unobservable(f"{what} is not a mapping of names to values.")
    return value or {}


def json_table(text: str, what: str) -> dict[str, Any]:
    try:
        return table(orjson.loads(text.strip() or "{}"), what)
    except orjson.JSONDecodeError:
        raise Unobservable(f"{what} is not valid JSON.") from None
