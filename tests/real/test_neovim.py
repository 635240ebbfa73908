"""The Neovim plugin in real Neovim, against the real daemon."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from promptfreeze_protocol import PROTOCOL_VERSION
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.home import Home
from tests.editors.story import HOSTILE_TITLE, ROUTE, hit, miss, observe_outdated_agent, open_task, write_rule
from tests.real.lossy_history import write_lossy_history
from tests.real.neovim import PLUGIN, Neovim, running_neovim
from tests.support import kill_daemon, write_config

TEXT = "table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), '\\n')"
STATUSLINE = "vim.trim(vim.api.nvim_eval_statusline(vim.o.statusline, {}).str)"
DIAGNOSED = "vim.tbl_map(function(found) return vim.fn.bufname(found.bufnr) end, vim.diagnostic.get())"
TITLES = "vim.tbl_map(function(task) return task.title end, require('promptfreeze').tasks())"
MESSAGES = "table.concat(Seen.messages, '\\n')"


@pytest.fixture
def nvim(workspace: Path) -> Iterator[Neovim]:
    with running_neovim(workspace) as neovim:
        yield neovim


async def shows(nvim: Neovim, *parts: str | None, where: str = TEXT) -> str:
    assert all(parts)
    return str(await nvim.until(where, lambda text: all(part in text for part in parts)))


async def test_the_whole_story(nvim: Neovim, client: Client, workspace: Path, home: Home) -> None:
    write_rule(workspace, "Use tabs.")
    nvim.type(":Promptfreeze<CR>")
    await shows(nvim, "No open task")
    assert nvim.value(STATUSLINE) == ""

    # Another process opens a task.
    task = await open_task(client, workspace)
    await shows(nvim, "Fix login", task.view.banner.title)
    assert nvim.value(STATUSLINE) == task.view.status

    # A rule is edited and saved.
    nvim.type("q:edit AGENTS.md<CR>ccUse spaces.<Esc>:write<CR>")
    await shows(nvim, "⚠", where=STATUSLINE)
    assert await nvim.until(DIAGNOSED) == ["AGENTS.md"]
    nvim.type(":Promptfreeze<CR>")
    await shows(nvim, "Rules changed", "  AGENTS.md")
    nvim.type("/AGENTS<CR><CR>")
    await nvim.until("vim.fn.bufname() == 'AGENTS.md' and vim.fn.winnr('$') == 1")

    # The diff opens.
    nvim.type(":Promptfreeze<CR>d")
    await nvim.until("vim.wo.diff")
    await shows(nvim, "Use spaces.")
    write_rule(workspace, "Use spaces. Always.")
    await shows(nvim, "Always.")
    write_rule(workspace, "Use spaces.")
    nvim.type("<C-w>h")
    await shows(nvim, "Use tabs.")
    assert nvim.value("{ vim.wo.diff, vim.bo.modifiable, vim.fn.winnr('$') }") == [True, False, 2]

    # Refreshing asks first, with prices.
    nvim.type("q:Promptfreeze refresh<CR>")
    question = await nvim.until("Seen.question")
    assert "Fix login (Rules changed: AGENTS.md)" in question["prompt"]
    offers = (await client.preview_refresh(task_id=task.task_id)).strategies
    assert question["choices"] == [f"{offer.label}: {offer.detail}" for offer in offers]
    nvim.value("Answer(nil)")
    nvim.type(":Promptfreeze<CR>r")
    await nvim.until("Seen.question")
    assert (await client.get_task(task_id=task.task_id)).freshness.status == "stale"
    # An edit made while it asks is shown before it is applied.
    write_rule(workspace, "A late rule.", "GEMINI.md")
    nvim.value("Answer(1)")
    await shows(nvim, "GEMINI.md (added)", where="Seen.question and Seen.question.prompt or ''")
    assert "changed after the preview" in nvim.value(MESSAGES)
    nvim.value("Answer(1)")
    await nvim.until(STATUSLINE, lambda text: "⚠" not in text)
    await nvim.until(DIAGNOSED, lambda files: not files)
    assert "Use spaces." in (await client.get_prompt(task_id=task.task_id)).system

    # Three misses raise the banner, and a hit clears it.
    await miss(client, task)
    view = (await client.get_task(task_id=task.task_id)).view
    assert view.banner.severity == "warning"
    await shows(nvim, view.banner.title, view.banner.detail, view.banner.remedy, view.cost, view.last_miss)
    assert "⚠" in nvim.value(STATUSLINE)
    await hit(client, task)
    await nvim.until(TEXT, lambda text: view.banner.title not in text)
    assert "⚠" not in nvim.value(STATUSLINE)
    assert nvim.value(MESSAGES).count(view.banner.title) == 1

    # The countdown runs.
    countdown = re.search(r"in about \d:\d\d", await shows(nvim, "in about"))
    assert countdown
    await nvim.until(TEXT, lambda text: "in about" in text and countdown[0] not in text)

    # The daemon is killed, and the view recovers, with no diagnostic left over from the old connection.
    write_rule(workspace, "Use both.")
    await nvim.until(DIAGNOSED)
    kill_daemon(home)
    write_rule(workspace, "Use spaces.")
    write_rule(workspace, "Be brief.", "CLAUDE.md")
    await shows(nvim, "Fix login", "CLAUDE.md (added)")
    await nvim.until(DIAGNOSED, lambda files: [Path(file).name for file in files] == ["CLAUDE.md"])


async def test_notice_and_pausing_keep_warm(
    nvim: Neovim, client: Client, workspace: Path, home: Home
) -> None:
    write_config(home, "[keep_warm]\npings = true\n")
    reseller = ROUTE.model_copy(update={"base_url": "http://127.0.0.1:9"})  # nothing is sent to it
    task = await open_task(client, workspace, route=reseller)
    nvim.type(":Promptfreeze<CR>")
    await shows(nvim, task.view.notices[0], "Keep-warm", "p\u00a0pause")
    nvim.type("p")
    await shows(nvim, "P\u00a0resume")
    paused = await client.get_task(task_id=task.task_id)
    assert paused.keep_warm and paused.keep_warm.paused
    await shows(nvim, paused.view.keep_warm)
    nvim.type(":Promptfreeze resume<CR>")
    await shows(nvim, "p\u00a0pause")


async def test_titles_and_prompts_stay_text(nvim: Neovim, client: Client, workspace: Path) -> None:
    write_rule(workspace, "vim: set tabstop=13:")
    task = await open_task(client, workspace, HOSTILE_TITLE)
    await hit(client, task)
    nvim.type(":Promptfreeze<CR>")
    heading = (await shows(nvim, "100% %{1+1} [go](command:quit)", "red")).splitlines()[0]
    assert "red" in heading and not re.search("[\x1b\u202e]", heading)
    status = (await client.get_task(task_id=task.task_id)).view.status
    assert "%" in status
    await nvim.until(STATUSLINE, lambda text: text == status)

    nvim.type("s")
    await shows(nvim, "tabstop=13")
    nvim.type(":set modelines=1000<CR>:doautocmd BufEnter<CR>:let g:done = 1<CR>")
    await nvim.until("vim.g.done")
    assert nvim.value("vim.bo.tabstop") != 13


async def test_choosing_among_tasks_and_deleting(nvim: Neovim, client: Client, workspace: Path) -> None:
    first, second = await open_task(client, workspace, "First"), await open_task(client, workspace, "Second")
    nvim.type(":Promptfreeze delete<CR>")
    choices = (await nvim.until("Seen.question"))["choices"]
    assert [choice.split(":")[0] for choice in choices] == ["Second", "First"]
    assert nvim.value("vim.fn.getcompletion('Promptfreeze re', 'cmdline')") == [
        "refresh",
        "reopen",
        "report",
        "restart",
        "resume",
    ]
    assert first.task_id in nvim.value("vim.fn.getcompletion('Promptfreeze diff ', 'cmdline')")
    nvim.value("Answer(2)")
    assert 'Delete "First"' in nvim.value("Seen.question.prompt")
    nvim.value("Answer(2)")
    await nvim.until(TITLES, lambda titles: titles == ["Second"])
    nvim.type(f":Promptfreeze close {second.task_id}<CR>")
    await nvim.until(TITLES, lambda titles: not titles)
    assert [task.task_id for task in (await client.list_tasks()).tasks] == [second.task_id]
    nvim.type(":Promptfreeze reopen<CR>")
    await nvim.until(TITLES, lambda titles: titles == ["Second"])

    (workspace / "api").mkdir()
    await open_task(client, workspace / "api", "Inner")
    await nvim.until(TITLES, lambda titles: titles == ["Inner", "Second"])
    nvim.type(":Promptfreeze<CR>")
    await shows(nvim, "Folder     api")


async def test_a_diff_outlives_the_daemon_but_not_its_task(
    nvim: Neovim, client: Client, workspace: Path, home: Home
) -> None:
    write_rule(workspace, "Use tabs.")
    await open_task(client, workspace)
    write_rule(workspace, "Use spaces.")
    await shows(nvim, "⚠", where=STATUSLINE)
    nvim.type(":Promptfreeze diff<CR>")
    await nvim.until("vim.wo.diff")
    kill_daemon(home)
    write_rule(workspace, "Use both.")
    await shows(nvim, "Use both.")
    nvim.type(":Promptfreeze delete<CR>")
    await nvim.until("Seen.question")
    nvim.value("Answer(2)")
    await nvim.until("vim.fn.tabpagenr('$') == 1 and not vim.wo.diff")


async def test_from_an_import_to_a_miss_and_a_remedy(nvim: Neovim, client: Client, workspace: Path) -> None:
    write_lossy_history(Path.home(), workspace)
    nvim.type(":Promptfreeze import<CR>")
    await shows(nvim, "Cost report", "By project", "Enter: apply")
    await shows(nvim, (await client.get_report()).headline)

    settings = Path.home() / ".claude" / "settings.json"
    nvim.type("/statusLine<CR><CR>")
    await nvim.until("Seen.question")
    assert not settings.exists()
    nvim.value("Answer(2)")
    await shows(nvim, "Enter: undo")
    assert "statusLine" in settings.read_text()
    nvim.type("/Enter: undo<CR><CR>")
    await nvim.until("Seen.question")
    nvim.value("Answer(2)")
    await nvim.until(TEXT, lambda text: "Enter: undo" not in text)
    assert not settings.exists()

    nvim.type("/AGENTS.md<CR><CR>")
    await shows(nvim, "Newest first", "avoidable", "requests hit the cache", "Edit rules and skills between")
    nvim.type("/^  AGENTS.md<CR><CR>")
    await nvim.until("vim.fn.expand('%:t') == 'AGENTS.md'")


async def test_folders_follow_the_user(nvim: Neovim, client: Client, workspace: Path, tmp_path: Path) -> None:
    other = tmp_path / "other é project"
    (other / ".git").mkdir(parents=True)
    (other / "src").mkdir()
    (tmp_path / "link").symlink_to(other)
    await open_task(client, workspace, "Here")
    await open_task(client, other, "There")
    write_rule(other, "A rule.")
    await nvim.until(TITLES, lambda titles: titles == ["Here"])

    nvim.type(f":edit {tmp_path}/link/AGENTS.md<CR>")
    await nvim.until(TITLES, lambda titles: sorted(titles) == ["Here", "There"])
    await nvim.until("#vim.diagnostic.get(0) == 1")
    nvim.type(f":cd {tmp_path}/link/src<CR>")
    await nvim.until(TITLES, lambda titles: titles == ["There"])
    nvim.type(":bwipeout<CR>:edit ../AGENTS.md<CR>:let g:done = 1<CR>")
    await nvim.until("vim.g.done and #vim.diagnostic.get(0) == 1")


async def test_checkhealth_and_help(nvim: Neovim, tmp_path: Path) -> None:
    nvim.type(":checkhealth promptfreeze<CR>")
    report = await shows(nvim, "Connected to daemon", "Config: ")
    assert "ERROR" not in report and "WARNING" not in report
    assert f"PROTOCOL_VERSION = {PROTOCOL_VERSION}\n" in (PLUGIN / "lua/promptfreeze/health.lua").read_text()

    write_rule(tmp_path, (PLUGIN / "doc/promptfreeze.txt").read_text(), "help/doc/promptfreeze.txt")
    nvim.type(f":helptags {tmp_path}/help/doc<CR>:set rtp+={tmp_path}/help<CR>:help :Promptfreeze<CR>")
    await shows(nvim, "STATUS WINDOW")


@pytest.mark.parametrize(
    ("executable", "remedy"), [("not-there", "pipx install"), ("false", "keeps exiting")]
)
async def test_a_daemon_that_cannot_start_has_a_remedy(workspace: Path, executable: str, remedy: str) -> None:
    with running_neovim(
        workspace, f"require('promptfreeze').setup({{ executable = '{executable}' }})"
    ) as nvim:
        await shows(nvim, remedy, where=MESSAGES)
        assert "not running" in nvim.value(STATUSLINE)
        nvim.type(":Promptfreeze<CR>")
        await shows(nvim, remedy)
        nvim.type(":lua require('promptfreeze').setup({ executable = 'promptfreeze' })<CR>")
        await shows(nvim, "No open task")


async def test_the_cause_of_a_failed_start_is_shown(workspace: Path, home: Home) -> None:
    home.state_dir.parent.mkdir(parents=True, exist_ok=True)
    home.state_dir.write_text("A file where the state folder should be.")
    with running_neovim(workspace) as nvim:
        await shows(nvim, str(home.state_dir), ":Promptfreeze restart", where=MESSAGES)
        assert nvim.value("#Seen.messages") == 1
        home.state_dir.unlink()
        nvim.type(":Promptfreeze restart<CR>:Promptfreeze<CR>")
        await shows(nvim, "No open task")


async def test_an_observed_task_offers_no_refresh(nvim: Neovim, client: Client, workspace: Path) -> None:
    write_rule(workspace, "A rule.")
    await observe_outdated_agent(client, workspace)
    nvim.type(":Promptfreeze<CR>")
    assert "refresh" not in await shows(nvim, "observed", "  AGENTS.md")
    nvim.type("r")
    await shows(nvim, "does not offer refresh", where=MESSAGES)
