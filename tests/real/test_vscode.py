"""The packaged extension in real VS Code, against the real daemon. The test itself plays the agent."""

import re
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import psutil
import pytest
from playwright.async_api import expect

from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.inputs import Inputs, RemoteRule, RouteSpec, Runtime, Tool
from promptfreeze_protocol.models.tasks import Task
from tests.real.vscode import CodeServer, Window, build_vsix, write_json, write_script
from tests.support import kill_daemon, write_config

pytestmark = pytest.mark.timeout(1800)  # The first test may have to install and build everything.

Connect = Callable[..., Awaitable[Client]]
ROOT = Path(__file__).parents[2]
EXECUTABLE = Path(sys.executable).with_name("promptfreeze")
CLAUDE = Inputs(route=RouteSpec(provider="anthropic", model="claude-sonnet-4-5"))
NEW_RULE = "Never charge a fee for the first late day."
WARNING = re.compile("warning")
HOSTILE = "<img src=x> **b** [x](command:promptfreeze.openTask) $(bug) \x1b[31m"


@pytest.fixture(scope="module")
def vsix() -> Path:
    return build_vsix()


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    return Path(shutil.copytree(ROOT / "examples" / "workspace", tmp_path.resolve() / "shelf"))


@pytest.fixture
def server(home: Home) -> CodeServer:
    server = CodeServer(Path.home(), {"PROMPTFREEZE_HOME": str(home.config_path.parent)})
    server.configure("Machine", {"promptfreeze.path": str(EXECUTABLE)})
    return server


@pytest.fixture
async def window(server: CodeServer, vsix: Path, workspace: Path) -> AsyncIterator[Window]:
    async with server.running(vsix), server.window(f"folder={workspace}") as window:
        await expect(window.title).to_have_text("No tasks in this workspace yet")
        yield window


@pytest.fixture
async def agent(window: Window, connect: Connect) -> Client:
    """A client of the daemon that the extension started."""
    return await connect(start=False)


async def report(agent: Client, task: Task, read: int, written: int, started_at: float | None = None) -> Task:
    usage = {"input_tokens": 40, "output_tokens": 300}
    cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    await agent.report_usage(task_id=task.task_id, usage=usage | cached, started_at=started_at)
    return await agent.get_task(task_id=task.task_id)


async def test_from_a_rule_edit_to_a_crash(
    window: Window, agent: Client, workspace: Path, home: Home, connect: Connect
) -> None:
    await window.picture("no-task")
    task = await agent.open_task(workspace=workspace.as_uri(), title="Cap late fees", inputs=CLAUDE)
    await expect(window.title).to_have_text("Cap late fees")
    await expect(window.banner).to_contain_text(task.view.banner.title)
    await expect(window.status).not_to_have_class(WARNING)
    for turn in range(12):
        task = await report(agent, task, read=turn and 6000 + 1500 * turn, written=1500 if turn else 7500)
    await expect(window.cache).to_contain_text(str(task.view.cost))
    await expect(window.cache.get_by_role("img")).to_have_accessible_name(re.compile("oldest first: 0%, 83%"))
    await expect(window.cache.get_by_role("timer")).to_have_text(re.compile(r"in about \d:\d\d"))
    await window.picture("healthy")

    # A rule file is edited and saved. The button warns and names it.
    await window.open(workspace / "AGENTS.md")
    await window.editor.locator(".view-line", has_text="lending list").click()
    await window.page.keyboard.press("Control+End")
    await window.page.keyboard.insert_text(f"- {NEW_RULE}\n")
    await window.page.keyboard.press("Control+s")
    refresh = window.button("Refresh")
    await expect(refresh.locator(".codicon-warning")).to_be_visible()
    await expect(refresh).to_have_accessible_description(re.compile(r"Rules changed.*AGENTS\.md"))
    await expect(window.status).to_have_class(WARNING)
    await expect(window.problems).to_have_attribute("aria-label", re.compile("Warnings: 1"))

    await window.button("Show frozen prompt").click()
    await expect(window.tab).to_contain_text("Frozen prompt")
    await expect(window.editor).to_contain_text(re.compile(r"lending\slist"))
    await window.prompt.get_by_role("link", name="AGENTS.md").click()
    await expect(window.tab).to_contain_text("AGENTS.md")
    await window.button("Show changes").click()
    added = re.compile(NEW_RULE.replace(" ", r"\s"))
    await expect(window.editor.locator(".editor.modified")).to_contain_text(added)
    await expect(window.editor.locator(".editor.modified .line-insert").first).to_be_attached()
    with (workspace / "AGENTS.md").open("a") as rules:
        rules.write("- Round each fee down.\n")
    await expect(window.editor.locator(".editor.modified")).to_contain_text("Round")
    await window.status.hover()
    await expect(window.page.locator(".monaco-hover:visible")).to_contain_text("Rules changed: AGENTS.md")
    await window.picture("stale")

    # Refreshing asks first, with prices, and works by keyboard.
    await refresh.press("Enter")
    for strategy in (await agent.preview_refresh(task_id=task.task_id)).strategies:
        await expect(window.dialog).to_contain_text(strategy.detail)
    await window.picture("confirmation", themes=False)
    await window.dialog.get_by_role("button", name="Cancel").press("Enter")
    await expect(window.dialog).to_be_hidden()
    assert (await agent.get_task(task_id=task.task_id)).freshness.status == "stale"
    await refresh.press("Enter")
    await expect(window.dialog).to_contain_text("Rules changed: AGENTS.md")

    # An edit made while it asks is shown before it is applied.
    (workspace / "GEMINI.md").write_text("A late rule.")
    await window.dialog.get_by_role("button", name="Rebuild").press("Enter")
    await expect(window.dialog).to_contain_text(re.compile(r"changed after the preview.*GEMINI\.md", re.S))
    assert (await agent.get_task(task_id=task.task_id)).freshness.status == "stale"
    await window.dialog.get_by_role("button", name="Rebuild").press("Enter")
    await expect(refresh.locator(".codicon-refresh")).to_be_visible()
    await expect(window.status).not_to_have_class(WARNING)
    await expect(window.problems).to_have_attribute("aria-label", "No Problems")
    await expect(window.status).to_contain_text("not cached yet")
    await expect(window.banner).to_contain_text("not cached yet")
    assert NEW_RULE in (await agent.get_prompt(task_id=task.task_id)).system

    # Three misses raise the banner, and a hit clears it.
    await report(agent, task, read=0, written=24_000)  # the rebuild's own
    await report(agent, task, read=24_000, written=1000)
    for _ in range(3):
        task = await report(agent, task, read=0, written=25_000)
    await expect(window.banner).to_have_class(WARNING)
    await expect(window.banner).to_contain_text(str(task.view.banner.detail))
    await expect(window.cache).to_contain_text(str(task.view.last_miss))
    await expect(window.status).to_have_class(WARNING)
    await window.picture("missing-cache")
    await window.button("Show Each Miss").click()
    entries = window.tab_page.get_by_role("listitem")
    await expect(entries.first).to_contain_text(re.compile(r"#17.*avoidable"))
    await window.picture("timeline")
    task = await report(agent, task, read=25_000, written=1000)
    await expect(entries.first).to_contain_text(re.compile(r"#18.*hit the cache"))
    await expect(window.banner).not_to_have_class(WARNING)
    await expect(window.status).not_to_have_class(WARNING)

    # Only a new daemon, which the extension must start, can see an edit made after the kill.
    kill_daemon(home)
    (workspace / "CLAUDE.md").write_text("Answer briefly.\n")
    await expect(window.prompt.get_by_role("link", name="CLAUDE.md")).to_be_visible()
    await expect(window.cache).to_contain_text(str(task.view.cost))
    await window.run("promptfreeze: Refresh Prompt")
    await window.dialog.get_by_role("button", name="Append").click()
    await expect(refresh.locator(".codicon-refresh")).to_be_visible()
    prompt = await (await connect(start=False)).get_prompt(task_id=task.task_id)
    assert ["Answer briefly." in amendment.text for amendment in prompt.amendments] == [True]

    # A daemon that hangs is not believed, and can be replaced.
    psutil.Process((await (await connect(start=False)).daemon_status()).pid).send_signal(signal.SIGSTOP)
    await expect(window.panel.get_by_role("alert")).to_contain_text("The daemon is not answering")
    await expect(window.status).to_have_class(WARNING)
    await window.button("Open Daemon Log").click()
    await expect(window.tab).to_contain_text("daemon.log")
    await window.picture("hung")
    await window.button("Restart the Daemon").click()
    await expect(window.title).to_have_text("Cap late fees")

    # A deleted task takes its tabs with it.
    await window.run("promptfreeze: Compare Frozen Prompt")
    tabs = window.page.locator(".tab", has_text=re.compile("Frozen|Requests"))
    await expect(tabs).to_have_count(2)
    await (await connect(start=False)).delete_task(task_id=task.task_id)
    await expect(tabs).to_have_count(0)
    await expect(window.page.locator(".notification-toast")).to_have_count(0)


async def test_twenty_tasks_and_hostile_names(window: Window, agent: Client, workspace: Path) -> None:
    for number in range(1, 20):
        await agent.open_task(workspace=workspace.as_uri(), title=f"Fix loan report {number}", inputs=CLAUDE)
    task = await agent.open_task(workspace=workspace.as_uri(), title=HOSTILE, inputs=CLAUDE)
    (workspace / ".cursor" / "rules" / f"{HOSTILE}.mdc").write_text("Be brief.\n")
    await expect(window.prompt.get_by_role("link")).to_contain_text("<img src=x>")
    changes = Inputs(
        kernel="You fix bugs.",
        project_contract="Keep the tests green.",
        tools=[Tool(name="read")],
        mcp_servers={HOSTILE: [Tool(name="search")]},
        remote_rules=[RemoteRule(name="team", text="Review first.")],
        runtime=Runtime(browser=True, focus_chain=True),
    )
    task = await agent.update_task(task_id=task.task_id, inputs=changes)

    shown = HOSTILE.replace("\x1b", "\ufffd")
    await expect(window.title).to_have_text(shown)
    await expect(window.prompt.get_by_role("listitem")).to_have_count(5)
    await expect(window.prompt.get_by_role("listitem").last).to_have_text(str(task.view.button.more))
    await expect(window.panel.locator("main img, main a")).to_have_count(0)
    await expect(window.page.locator(".activitybar .badge:visible")).to_have_text("20")
    await expect(window.rows.first.locator(".label-name")).to_have_text(shown)
    await window.picture("twenty")
    await window.resize_sidebar(175)
    assert await window.fits(window.panel)
    await window.picture("narrow")

    await window.status.hover()
    hover = window.page.locator(".monaco-hover:visible")
    await expect(hover).to_contain_text(shown)
    await expect(hover.locator("img, a, .codicon-bug")).to_have_count(0)
    await window.button("Refresh").click()
    await expect(window.dialog).to_contain_text(shown)
    await expect(window.dialog.locator("img, .codicon-bug, [data-href]")).to_have_count(0)
    await window.dialog.get_by_role("button", name="Cancel").click()

    inline_script_ran = await window.panel.locator("body").evaluate(
        """body => {
            body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
            return window.ran === true;
        }"""
    )
    assert not inline_script_ran

    await window.rows.first.click()
    await window.page.keyboard.press("ArrowDown")
    await window.page.keyboard.press("Enter")
    await expect(window.title).to_have_text("Fix loan report 19")

    # An agent starts a task in a subfolder. The highlighted row is still the one that commands act on.
    (workspace / "api").mkdir()
    inner = await agent.open_task(workspace=(workspace / "api").as_uri(), title="Inner")
    await expect(window.rows.first).to_contain_text(re.compile("Inner.*api · Fresh"))
    highlighted = window.rows.and_(window.page.locator("[aria-selected=true]"))
    await expect(highlighted).to_contain_text("Fix loan report 19")
    await window.run("promptfreeze: Close Task")
    await expect(window.title).to_have_text("Inner")
    await expect(highlighted).to_contain_text("Inner")
    await window.run("promptfreeze: Reopen a Closed Task")
    await window.choose("Fix loan report 19")
    await expect(highlighted).to_contain_text("Fix loan report 19")
    await agent.delete_task(task_id=inner.task_id)
    await window.run("promptfreeze: Close Task")
    await expect(window.title).to_have_text(shown)
    await expect(window.page.locator(".activitybar .badge:visible")).to_have_text("19")
    await window.run("promptfreeze: Delete Task")
    await window.dialog.get_by_role("button", name="Delete").click()
    await expect(window.title).to_have_text("Fix loan report 18")
    assert len((await agent.list_tasks()).tasks) == 19


async def test_an_unverified_route_keep_warm_and_expiry(
    window: Window, agent: Client, workspace: Path, home: Home
) -> None:
    write_config(
        home,
        """
        keep_warm.pings = true
        [routes.reseller]
        provider = "anthropic"
        model = "claude-sonnet-4-5"
        base_url = "http://127.0.0.1:9"
        """,
    )
    task = await agent.open_task(workspace=workspace.as_uri(), inputs=Inputs(route="reseller"))
    await expect(window.cache.locator("code")).to_have_text("promptfreeze probe reseller")
    await expect(window.cache).to_contain_text(str(task.view.keep_warm))
    await window.expect_offered("Keep-Warm", "Pause Keep-Warm")
    await window.button("Pause pings").click()
    await expect(window.button("Resume pings")).to_be_visible()
    assert "resumeKeepWarm" in (await agent.get_task(task_id=task.task_id)).actions
    await window.expect_offered("Keep-Warm", "Resume Keep-Warm")
    await window.picture("notices")
    await window.button("Resume pings").click()
    await expect(window.button("Pause pings")).to_be_visible()

    # A cache that runs out is no longer said to work.
    task = await agent.open_task(workspace=workspace.as_uri(), title="Left alone", inputs=CLAUDE)
    for read, written, ago in ((0, 9000, 299), (9000, 10, 298)):
        await report(agent, task, read, written, started_at=time.time() - ago)
    await expect(window.status).to_contain_text("cache expired")
    await expect(window.banner).to_contain_text("The cache has probably expired")


async def test_first_run_where_the_workspace_names_a_program(
    server: CodeServer, vsix: Path, workspace: Path, connect: Connect
) -> None:
    ran = workspace / "ran"
    program = write_script(workspace / "promptfreeze", f"touch {ran}")
    write_json(workspace / ".vscode" / "settings.json", {"promptfreeze.path": str(program)})
    server.configure("Machine", {})
    installed = server.home / ".local" / "bin" / "promptfreeze"
    async with server.running(vsix), server.window(f"folder={workspace}") as window:
        await expect(window.panel.get_by_role("alert")).to_contain_text("promptfreeze was not found")
        await expect(window.status).to_have_class(WARNING)
        await window.picture("not-installed")

        write_script(installed, "echo 'No module named orjson' >&2; exit 1")
        await window.run("promptfreeze: Reconnect")
        await expect(window.panel.get_by_role("alert")).to_contain_text("No module named orjson")

        write_script(installed, f'[ "$1" = serve ] && echo "No daemon" >&2 && exit 1; exec {EXECUTABLE} "$@"')
        await window.run("promptfreeze: Open config.toml")
        await expect(window.editor).to_contain_text("keep_warm")

        await window.button("Set Path to Executable").click()
        await expect(window.page.locator(".quick-input-title")).to_have_text("Set Path to Executable")
        await window.input.fill(str(EXECUTABLE))
        await window.input.press("Enter")
        await window.button("Open a Task").dblclick()
        await expect(window.cache).to_contain_text("Edit a rule file")
        await expect(window.title).to_have_text(re.compile("^shelf task"))
        assert len((await (await connect(start=False)).list_tasks()).tasks) == 1
        await window.picture("new-task", themes=False)
    assert not ran.exists()


async def test_another_extension_opens_a_task_in_each_folder(
    server: CodeServer, vsix: Path, workspace: Path
) -> None:
    manifest = {"publisher": "test", "name": "host", "version": "1.0.0", "engines": {"vscode": "^1.91.0"}}
    activation = {
        "main": "host.js",
        "activationEvents": ["*"],
        "extensionDependencies": ["promptfreeze.promptfreeze"],
    }
    write_json(server.extensions / "host" / "package.json", manifest | activation)
    (server.extensions / "host" / "host.js").write_text(
        """
        const vscode = require("vscode");
        exports.activate = async () => {
          const api = await vscode.extensions.getExtension("promptfreeze.promptfreeze").activate();
          const refusal = await api.request("promptfreeze/getTask", { taskId: "none" }).catch((e) => e);
          for (const { uri, name } of vscode.workspace.workspaceFolders) {
            await api.openTask({ workspace: uri.toString(), title: `${name} ${refusal.data.reason}` });
          }
        };
        """
    )
    other = workspace.with_name("café #2")
    other.mkdir()
    both = workspace.with_name("both.code-workspace")
    write_json(both, {"folders": [{"path": str(workspace)}, {"path": str(other)}]})
    async with server.running(vsix), server.window(f"workspace={both}") as window:
        names = window.rows.locator(".label-name")
        await expect(names).to_have_text(["café #2 unknown_task", "shelf unknown_task"])
        await expect(window.rows.locator(".label-description")).to_have_text(
            ["café #2 · Fresh", "shelf · Fresh"]
        )
        write_json(both, {"folders": [{"path": str(workspace)}]})
        await expect(names).to_have_text(["shelf unknown_task"])
