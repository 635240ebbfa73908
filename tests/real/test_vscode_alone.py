"""The extension that `make dist` builds, with no Python on the PATH and an empty home."""

import re
import shutil
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import psutil
import pytest
from playwright.async_api import expect

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.real import stand_in_agent
from tests.real.lossy_history import write_lossy_history
from tests.real.vscode import REPOSITORY, SIMULATOR, CodeServer, Window, build_platform_vsix, write_script
from tests.support.transcripts import ClaudeCode

pytestmark = pytest.mark.timeout(1800)  # It may have to install and build everything.

WARNING = re.compile("warning")


async def test_from_the_install_to_a_frozen_agents_refresh(
    home: Home, tmp_path: Path, connect: Callable[..., Awaitable[Client]]
) -> None:
    workspace = Path(shutil.copytree(REPOSITORY / "examples" / "workspace", tmp_path.resolve() / "shelf"))
    user = Path.home()
    assert not list(user.iterdir())
    write_lossy_history(user, workspace)
    write_script(user / ".local/bin/claude", f"exec {sys.executable} {stand_in_agent.__file__}")
    variables = {"PROMPTFREEZE_HOME": str(home.config_path.parent), "ANTHROPIC_BASE_URL": SIMULATOR}
    server = CodeServer(user, variables)
    server.hide_python()
    assert not any(
        shutil.which(name, path=server.environment["PATH"]) for name in ("python3", "promptfreeze")
    )

    async with server.running(build_platform_vsix()), server.window(f"folder={workspace}") as window:
        await import_and_read_a_miss(window)
        daemon = await connect(start=False)
        assert Path(psutil.Process((await daemon.daemon_status()).pid).exe()).is_relative_to(
            server.extensions
        )
        await apply_and_undo(window, user / ".claude" / "settings.json")
        await see_a_live_session_go_stale(window, ClaudeCode(user, workspace, minutes_ago=0))
        with server.simulator():
            await refresh_a_frozen_agent(window, workspace)

        await window.run("promptfreeze: Start a Gateway")
        await expect(window.input).to_have_value(re.compile("^https"))
        await window.input.fill(SIMULATOR)
        await window.input.press("Enter")
        await window.choose("Observe")
        await expect(window.terminal).to_contain_text("base URL")

        # The commands that remedies name can be typed in a terminal.
        await window.run("Terminal: Create New Terminal")
        await expect(window.terminal).to_contain_text("shelf")
        await window.page.keyboard.type("promptfreeze daemon status\n")
        await expect(window.terminal).to_contain_text("running for")

        # An installed program comes first, but one that does not work is passed over.
        tried = tmp_path / "tried"
        write_script(user / ".local/bin/promptfreeze", f"touch {tried}; exit 1")
        await window.run("promptfreeze: Reconnect")
        await window.run("promptfreeze: Show Output")
        await expect(window.page.locator(".part.panel")).to_contain_text(re.compile(r"did\snot\swork"))
        await expect(window.button("Show requests")).to_be_visible()
        assert tried.exists()


async def import_and_read_a_miss(window: Window) -> None:
    """By keyboard alone."""
    page, press = window.tab_page, window.page.keyboard.press
    await expect(window.button("Import My Sessions")).to_be_visible()
    await window.picture("first-run")
    await window.run("promptfreeze: Focus on Prompt Cache View")
    await window.tab_to(window.button("Import My Sessions"))
    await press("Enter")
    await expect(page.locator("header")).to_contain_text(re.compile(r"Cost report.*\$\d"))
    await expect(window.button("Show Cost Report")).to_be_visible()
    await expect(page.get_by_role("article").first).to_be_visible()
    await window.picture("report")
    await window.resize_sidebar(175)
    await window.page.set_viewport_size({"width": 560, "height": 760})
    await window.picture("narrow-report", themes=False)
    assert await window.fits(window.panel) and await window.fits(page)
    await window.page.set_viewport_size({"width": 1280, "height": 760})
    await window.resize_sidebar(300)
    await window.run("View: Focus Active Editor Group")
    await window.tab_to(page.get_by_role("listitem").filter(has_text="AGENTS.md").get_by_role("button"))
    await press("Enter")
    await expect(window.tab).to_contain_text("Requests: OpenCode session")
    miss = page.get_by_role("listitem").filter(has_text="AGENTS.md")
    await expect(miss).to_contain_text(
        re.compile(r"#18.*\$0\.\d+ avoidable.*system prompt.*Edit rules and skills")
    )
    await window.picture("imported-timeline")
    await window.tab_to(miss.get_by_role("link", name="AGENTS.md"))
    await press("Enter")
    await expect(window.tab).to_contain_text("AGENTS.md")


async def apply_and_undo(window: Window, settings: Path) -> None:
    await window.run("promptfreeze: Show Cost Report")
    offer = window.tab_page.get_by_role("article").filter(has_text="statusLine").first
    await offer.get_by_role("button", name="Apply").click()
    await expect(window.dialog).to_contain_text("settings.json")
    assert not settings.exists()
    await window.dialog.get_by_role("button", name="Apply").click()
    undo = window.tab_page.get_by_role("button", name="Undo")
    await expect(undo).to_be_visible()
    # The extension's own folder changes with each update.
    assert "statusLine" in settings.read_text() and "/extensions/" not in settings.read_text()
    await undo.click()
    await window.dialog.get_by_role("button", name="Undo").click()
    await expect(undo).to_have_count(0)
    assert not settings.exists()


async def see_a_live_session_go_stale(window: Window, session: ClaudeCode) -> None:
    session.load_rules("AGENTS.md")
    for _ in range(2):
        session.turn(after=0.01)
    await expect(window.title).to_contain_text("Claude Code session")
    await expect(window.status).to_contain_text("Fresh")
    add_rule(session.project, "Never charge a fee for the first late day.")
    await expect(window.prompt.get_by_role("link", name="AGENTS.md")).to_be_visible()
    await expect(window.status).to_have_class(WARNING)
    await expect(window.button("Refresh")).to_have_count(0)
    await window.picture("observed", themes=False)


async def refresh_a_frozen_agent(window: Window, workspace: Path) -> None:
    async def send(number: int) -> None:
        await window.page.locator(".terminal-wrapper.active textarea").press("Enter")
        await expect(window.cache).to_contain_text(f"{number} requests")

    await window.run("promptfreeze: Run an Agent")
    await window.choose("Claude Code")
    await window.choose("--freeze")
    await expect(window.terminal).to_contain_text("answer1")
    await expect(window.cache).to_contain_text("1 request")
    await window.button("Show requests").click()
    newest = window.tab_page.get_by_role("listitem").first
    await expect(newest).to_contain_text("#1")  # A page takes the focus as it loads.
    add_rule(workspace, "Round each fee down.")
    await send(2)
    await expect(newest).to_contain_text(re.compile("#2.*hit the cache"))

    await expect(window.cache).to_contain_text("1 amendment appended")
    await window.button("Show changes").click()
    await expect(window.editor.locator(".editor.modified")).to_contain_text(re.compile(r"Round\seach\sfee"))
    await window.run("promptfreeze: Show Requests")
    await expect(newest).to_contain_text("#2")
    await window.button("Rebuild the frozen prompt").click()
    await expect(window.dialog).to_contain_text("next request")
    await window.picture("frozen-confirmation", themes=False)
    await window.dialog.get_by_role("button", name="Rebuild").click()
    await expect(window.cache).to_contain_text("The next request rebuilds it")
    await send(3)
    await expect(newest).to_contain_text(re.compile("#3.*rebuilt"))
    await send(4)
    await expect(newest).to_contain_text(re.compile("#4.*hit the cache"))
    await window.picture("frozen")


def add_rule(workspace: Path, rule: str) -> None:
    with (workspace / "AGENTS.md").open("a") as rules:
        rules.write(f"- {rule}\n")
