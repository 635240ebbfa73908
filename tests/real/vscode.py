"""Drives the packaged extension in code-server, with Chromium, in a network that has only loopback."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

from playwright.async_api import FrameLocator, Locator, Page, async_playwright, expect

from tests.real.tools import conda_prefix

REPOSITORY = Path(__file__).parents[2]
EXTENSION = REPOSITORY / "editor-client" / "vscode"
PORT = 8080  # always free, since the network is new
SIMULATOR = f"http://127.0.0.1:{PORT + 1}"
PATIENCE_MS = 120_000
# Taken before the fixtures hide the home folder, where the installers keep their settings and caches.
INSTALLER_ENVIRONMENT = dict(os.environ)
MOST_TAB_STOPS = 40
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.tips.enabled": False,
    "chat.disableAIFeatures": True,
    "telemetry.telemetryLevel": "off",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    # A webview that is slow to load takes the focus late.
    "workbench.quickOpen.closeOnFocusLost": False,
    # Keeps the terminal's text in the page.
    "terminal.integrated.gpuAcceleration": "off",
}
THEMES = {"Light Modern": "light", "Dark High Contrast": "high-contrast", "Dark Modern": "dark"}


def build_vsix() -> Path:
    installed = EXTENSION / "node_modules" / ".package-lock.json"
    if (
        not installed.exists()
        or installed.stat().st_mtime < (EXTENSION / "package-lock.json").stat().st_mtime
    ):
        subprocess.run(["npm", "ci"], cwd=EXTENSION, check=True)
    subprocess.run(["npm", "run", "package"], cwd=EXTENSION, check=True)
    return EXTENSION / "promptfreeze.vsix"


def build_platform_vsix() -> Path:
    subprocess.run(["make", "dist"], cwd=REPOSITORY, env=INSTALLER_ENVIRONMENT, check=True)
    [vsix] = (REPOSITORY / "dist").glob("*.vsix")
    return vsix


class CodeServer:
    """A fresh install, with an empty home and environment."""

    def __init__(self, home: Path, environment: dict[str, str]) -> None:
        self.home = home
        self.extensions = home / "extensions"
        # Its launcher runs the first `node` on PATH, and no extension starts under an older one.
        path = f"{conda_prefix('code-server=4.114.0') / 'bin'}:/usr/sbin:/usr/bin:/sbin:/bin"
        self.environment = {"PATH": path, "HOME": str(home), "EXTENSIONS_GALLERY": "{}", **environment}
        self.inside: list[str] = []
        """Put before a command, runs it in code-server's network."""
        self.configure("User", SETTINGS)

    def hide_python(self) -> None:
        """Leaves every other program on the PATH."""
        links = self.home.with_name(f"{self.home.name}-bin")
        links.mkdir()
        own, *others = self.environment["PATH"].split(":")
        for folder in others:
            for program in Path(folder).iterdir():
                if not (program.name.startswith(("python", "pip")) or (links / program.name).is_symlink()):
                    (links / program.name).symlink_to(program)
        self.environment["PATH"] = f"{own}:{links}"

    def configure(self, scope: str, settings: dict[str, Any]) -> None:
        """`Machine` holds the settings of a remote window's host, and code-server is one."""
        write_json(self.home / "data" / scope / "settings.json", settings)

    @contextlib.asynccontextmanager
    async def running(self, vsix: Path) -> AsyncIterator[None]:
        program = ["code-server", "--user-data-dir", "data", "--extensions-dir", "extensions"]
        options = [
            "--auth=none",
            "--disable-telemetry",
            "--disable-update-check",
            "--disable-workspace-trust",
        ]
        script = (
            f"ip link set lo up && {shlex.join([*program, '--install-extension', str(vsix)])}"
            f" && exec {shlex.join([*program, *options, f'--bind-addr=127.0.0.1:{PORT}'])}"
        )
        root = os.geteuid() == 0
        log = self.home / "code-server.log"
        with log.open("wb") as output:
            server = subprocess.Popen(
                ["unshare", "--net", *([] if root else ["--map-root-user"]), "sh", "-c", script],
                cwd=self.home,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while "HTTP server listening" not in log.read_text():
                assert server.poll() is None, log.read_text()
                await asyncio.sleep(0.1)
            as_user = [] if root else ["--user", "--preserve-credentials"]
            self.inside = ["nsenter", f"--target={server.pid}", "--net", *as_user]
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()

    @contextlib.contextmanager
    def simulator(self) -> Iterator[None]:
        """The simulated provider, at `SIMULATOR` in code-server's network."""
        command = [*self.inside, sys.executable, "-m", "tests.simulator", f"--port={PORT + 1}"]
        with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE) as simulator:
            try:
                assert simulator.stdout and simulator.stdout.readline()
                yield
            finally:
                simulator.kill()

    @contextlib.asynccontextmanager
    async def window(self, query: str) -> AsyncIterator["Window"]:
        """Playwright talks to Chromium through pipes, so only the browser has to join the network."""
        chromium = shutil.which("chromium")
        assert chromium, "chromium is needed: put it on PATH"
        launcher = write_script(self.home / "chromium", f'exec {shlex.join([*self.inside, chromium])} "$@"')
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=launcher, args=["--disable-gpu", "--disable-quic"], env=dict(self.environment)
            )
            page = await browser.new_page(viewport={"width": 1280, "height": 760})
            page.set_default_timeout(PATIENCE_MS)
            expect.set_options(timeout=PATIENCE_MS)
            await page.goto(f"http://127.0.0.1:{PORT}/?{query}")
            window = Window(page)
            try:
                await window.status.click()
                await expect(window.panel.locator("main")).to_be_visible()
                yield window
            finally:
                await page.screenshot(path=self.home / "last.png")
                await browser.close()


class Window:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.status = page.locator('[id="promptfreeze.promptfreeze.status"]')
        self.problems = page.locator('[id="status.problems"]')
        self.panel = self._webview("[src*='purpose=webviewView']")
        self.tab_page = self._webview(":not([src*='purpose=webviewView']):visible")
        """The timeline or the report, whichever is in front."""
        self.title = self.panel.get_by_role("heading", level=1)
        self.prompt = self.panel.get_by_role("region", name="Prompt")
        self.cache = self.panel.get_by_role("region", name="Cache")
        self.banner = self.cache.get_by_role("status")
        self.rows = page.locator(".part.sidebar").get_by_role("treeitem")
        self.input = page.locator(".quick-input-box input")
        self.dialog = page.locator(".monaco-dialog-box")
        self.editor = page.locator(".editor-instance")
        self.terminal = page.locator(".terminal-wrapper.active .xterm-rows")
        self.tab = page.locator(".tab.active")

    def _webview(self, which: str) -> FrameLocator:
        return self.page.frame_locator(f"iframe.webview.ready{which}").frame_locator("#active-frame")

    def button(self, name: str) -> Locator:
        return self.panel.get_by_role("button", name=name)

    async def run(self, command: str) -> None:
        """Run a command from the Command Palette."""
        await self.search(f">{command}", command)

    async def expect_offered(self, words: str, command: str) -> None:
        """Of the Command Palette's commands with those words, it must list only this one."""
        await self.page.locator(".command-center-center").click()
        await self.input.fill(f">{words}")
        listed = self.page.locator(".quick-input-list .monaco-list-row", has_text=words)
        await expect(listed).to_have_text([re.compile(command)])
        await self.input.press("Escape")

    async def tab_to(self, target: Locator) -> None:
        """Reach it by keyboard alone, from where the focus is."""
        await expect(target).to_be_visible()
        for _ in range(MOST_TAB_STOPS):
            if await target.evaluate("target => document.hasFocus() && target === document.activeElement"):
                return
            await self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    async def open(self, path: Path) -> None:
        await self.search(str(path), path.name)
        await expect(self.tab).to_contain_text(path.name)

    async def search(self, text: str, label: str) -> None:
        await self.page.locator(".command-center-center").click()
        await self.input.fill(text)
        await self.choose(label)

    async def choose(self, label: str) -> None:
        await self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()

    async def resize_sidebar(self, width: int) -> None:
        box = await self.page.locator(".part.sidebar").bounding_box()
        assert box
        await self.page.mouse.move(box["x"] + box["width"], box["y"] + 15)
        await self.page.mouse.down()
        await self.page.mouse.move(box["x"] + width, box["y"] + 15, steps=4)
        await self.page.mouse.up()

    async def fits(self, webview: FrameLocator) -> bool:
        """Whether it needs no scrolling to the side."""
        return bool(await webview.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth"))

    async def picture(self, name: str, themes: bool = True) -> None:
        """Keep a screenshot, or one in each theme, for a person to look at."""
        folder = os.environ.get("PROMPTFREEZE_SCREENSHOTS")
        if not folder:
            return
        if not themes:
            await self.page.screenshot(path=Path(folder) / f"{name}.png", animations="disabled")
            return
        for theme, kind in THEMES.items():
            await self.run("Preferences: Color Theme")
            await expect(self.input).to_have_attribute("placeholder", re.compile("Theme"))
            await self.input.fill(theme)
            await self.choose(theme)
            await self.page.mouse.move(0, 0)  # away from anything with a tooltip
            await expect(self.panel.locator("body")).to_have_attribute(
                "data-vscode-theme-kind", f"vscode-{kind}"
            )
            await self.page.screenshot(path=Path(folder) / f"{name}-{kind}.png", animations="disabled")


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
