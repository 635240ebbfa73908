"""`promptfreeze doctor`. It reads the config and the workspace itself, so it works without a daemon."""

import asyncio
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import click

from promptfreeze.adapters.config_file import parse_config, read_config_text
from promptfreeze.adapters.files.scanner import Scanner
from promptfreeze.adapters.files.watcher import Watcher
from promptfreeze.cli.choose import choose_workspace, existing_folder, relative_name, workspace_option
from promptfreeze.cli.connect import route_key
from promptfreeze.cli.output import Exit, json_option, print_json, safe, safe_line, say
from promptfreeze.core.config import Config
from promptfreeze.core.prompt.effective_inputs import chosen_conventions, effective_inputs
from promptfreeze.core.wording import plural
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol import VERSION, launcher
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.last_start import LastStart
from promptfreeze_protocol.models.inputs import Inputs, RouteInfo

from .doctor_trial import recording_failure

_LITTLE_SPACE_BYTES = 100 * 2**20
_COLORS = {"ok": "green", "warning": "yellow", "fault": "red"}


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "fault"]
    message: str
    remedy: str | None = None


@click.command("doctor")
@workspace_option
@json_option
def command(workspace: Path | None, as_json: bool) -> None:
    """Check the config, store, daemon, workspace, routes and keys, and name the remedy for each fault.

    No provider is called. Exits with 0 if nothing is worse than a warning, and 1 on a fault.
    """
    checks = asyncio.run(_Examination(Home.from_environment(), workspace).run())
    healthy = all(check.status != "fault" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [c._replace(message=safe(c.message))._asdict() for c in checks]})
    else:
        for check in checks:
            say(f"{check.status:<9}", fg=_COLORS[check.status], nl=False)
            say(safe_line(f"{check.name:<11}{check.message}"))
            if check.remedy:
                say(safe_line(f"{'':<20}{check.remedy}"), bold=True)
    sys.exit(Exit.OK if healthy else Exit.ATTENTION)


class _Examination:
    def __init__(self, home: Home, workspace: Path | None) -> None:
        self._home = home
        self._workspace = workspace
        self._config = Config()
        self._probed: dict[str | None, RouteInfo] = {}

    async def run(self) -> list[Check]:
        return [
            self._read_config(),
            *self._removed_install(),
            *await self._ask_daemon(),
            *self._scan_workspace(),
            *self._routes(),
        ]

    def _read_config(self) -> Check:
        path = self._home.config_path
        try:
            text = read_config_text(path)
            self._config = parse_config(text)
        except Refusal as refusal:
            return Check("config", "fault", refusal.message, f"Correct {path}.")
        return Check("config", "ok", str(path) if text else f"{path} is absent or empty, so defaults apply.")

    def _removed_install(self) -> Iterator[Check]:
        last = LastStart.read(self._home.state_folder)
        if last and not last.is_installed and launcher.daemon_process(self._home):
            message = (
                f"It ran from {last.folder}, which has been removed, so requests may have gone unrecorded."
            )
            yield Check(
                "daemon", "warning", message, "This command replaces it. Restart any running gateway."
            )

    async def _ask_daemon(self) -> list[Check]:
        try:
            async with await Client.connect(home=self._home) as client:
                daemon = await client.daemon_status(check_store=True)
                self._probed = {route.name: route for route in (await client.list_routes()).routes}
                failure = await recording_failure(client)
                if self._workspace is None:
                    self._workspace = await choose_workspace(client, None)
        except Refusal as refusal:
            if self._home.rival_config:
                return [Check("config", "fault", refusal.message)]
            if refusal.reason == Reason.WORKSPACE_NOT_FOUND:
                return []
            remedy = f"Mend that, and run this again. The store and the log are in {self._home.state_dir}."
            return [Check("daemon", "fault", refusal.message, remedy), *self._disk_space()]
        damage = [Check("store", "fault", each.message) for each in daemon.problems if each.kind == "store"]
        checks = [
            Check("daemon", "ok", f"Version {daemon.version}, pid {daemon.pid}. Log: {daemon.log_path}"),
            *(damage or [Check("store", "ok", f"{plural(daemon.tasks, 'task')} in {daemon.state_path}")]),
            *self._disk_space(),
        ]
        if failure:
            remedy = f"Run `promptfreeze daemon stop`, and this again. If it stays, see {daemon.log_path}."
            checks.append(Check("recording", "fault", f"A trial request was not recorded. {failure}", remedy))
        else:
            checks.append(Check("recording", "ok", "A trial request was recorded, and deleted."))
        if daemon.version != VERSION:
            checks.append(Check("daemon", "warning", f"This command is version {VERSION}.", "Upgrade it."))
        for problem in daemon.problems:
            if problem.kind and problem.kind not in ("config", "store"):
                checks.append(
                    Check(problem.kind, "warning", f"{relative_name(problem.uri)}: {problem.message}")
                )
        return checks

    def _disk_space(self) -> Iterator[Check]:
        folder = self._home.state_dir
        if folder.is_dir() and (free := shutil.disk_usage(folder).free) < _LITTLE_SPACE_BYTES:
            remedy = "Free some space, or move the store with PROMPTFREEZE_HOME."
            yield Check("store", "warning", f"Its disk has {free >> 20} MiB free.", remedy)

    def _scan_workspace(self) -> Iterator[Check]:
        try:
            root = existing_folder(self._workspace)
        except Refusal as refusal:
            yield Check("workspace", "fault", refusal.message, "Name a project's folder with --workspace.")
            return
        conventions = chosen_conventions(effective_inputs(self._config, Inputs()))
        allowed = tuple(Path(folder).expanduser() for folder in self._config.allowed_folders)
        result = Scanner(root).scan(conventions, allowed)
        yield Check("workspace", "ok", f"{plural(len(result.scan.sources), 'prompt input')} in {root}")
        for skipped in result.scan.skipped:
            remedy = "The model does not get it. Mend or remove the file."
            yield Check("skipped", "warning", f"{skipped.path}: {skipped.cause}", remedy)
        watcher = Watcher(lambda: None)
        try:
            watcher.follow(result.watch)
            if watcher.problem:
                yield Check("watcher", "warning", watcher.problem)
            else:
                yield Check("watcher", "ok", f"Watches can be set: {watcher.watch_count}.")
        finally:
            watcher.close()

    def _routes(self) -> Iterator[Check]:
        if not self._config.routes:
            yield Check("route", "ok", "None is configured. Only `ask` and `probe` need one.")
        for name, spec in self._config.routes.items():
            resolved = resolve_route(spec, name)
            route = self._probed.get(name) or resolved.info()
            about, variable = f"{name} ({route.model})", route.api_key_env
            if not (route.api and route.base_url):
                yield Check(
                    "route", "warning", f"{about} has no endpoint.", "To send, set its baseUrl and api."
                )
            elif route_key(route):
                yield Check("route", "ok", f"{about} has its key in {variable}.")
            elif not resolved.facts.needs_key:
                yield Check("route", "ok", f"{about} is sent without a key.")
            else:
                remedy = f"Set {variable}." if variable else "Name the key's variable in its api_key_env."
                yield Check("route", "warning", f"{about} has no key.", remedy)
            if route.api and not route.verified:
                message = f"{about} is unverified, so it gets no cache fields."
                yield Check("route", "warning", message, f"Run `promptfreeze probe {name}`.")
