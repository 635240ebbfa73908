"""The report and the three cost commands, run as a user runs them."""

import asyncio
import json
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import pytest
from pytest import approx

from promptfreeze_protocol.home import Home
from promptfreeze_protocol.models.tasks import Task
from tests.simulator import ANTHROPIC, Reseller
from tests.support import run_cli, write_config
from tests.support.costs import KEY, ROUTES, Rig

DAY = 86_400


async def cli(*args: str | Path, **options: Any) -> str:
    done = await asyncio.to_thread(run_cli, *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def work(rig: Rig, pause: float, route: Any = "claude") -> Task:
    task = await rig.open(route)
    for _ in range(4):
        await rig.say(task, 20_000)
        await rig.wait(pause)
    return task


async def test_nothing_to_gain(rig: Rig) -> None:
    assert (await cli("report")).startswith("No requests are recorded yet. `promptfreeze import` reads")
    await work(rig, 20)
    report = await rig.client.get_report()
    assert report.headline.startswith("No miss was found") and "nothing to gain" in report.headline
    assert report.advice is None and not report.actions


@pytest.mark.parametrize(("pause", "option"), [(400, "--pings"), (3_000, "--long-ttl")])
async def test_the_advised_command_saves_what_the_replay_said(rig: Rig, pause: int, option: str) -> None:
    async def bill_for_a_week() -> float:
        before = rig.sim.bill.total_cost
        for _ in range(7):
            await work(rig, pause)
            await rig.wait(DAY - 4 * pause)
        return rig.sim.bill.total_cost - before

    without = await bill_for_a_week()
    advice = (await rig.client.get_report()).advice
    assert advice and advice.command == f"promptfreeze keep-warm {option}"
    await cli(*advice.command.split()[1:], "--yes")
    assert without - await bill_for_a_week() == approx(advice.saving, rel=0.01)
    assert (await rig.client.get_report(days=7)).avoidable == 0


async def test_a_pause_that_nothing_bridges_cheaply_gets_no_advice(rig: Rig) -> None:
    await work(rig, DAY)
    report = await rig.client.get_report()
    assert report.avoidable and report.advice is None and "nothing to gain" in report.headline


async def test_pings_are_not_advised_to_a_host_that_keeps_its_key(rig: Rig) -> None:
    task = await rig.open()
    for _ in range(4):
        await rig.client.add_message(thread_id=task.thread_id, content="Go on.")
        request = await rig.client.prepare_request(thread_id=task.thread_id)
        sent = rig.sim.send(ANTHROPIC, json.loads(request.body) | {"stream": False})
        await rig.client.settle_request(request_id=request.request_id, response=sent.response)
        await rig.wait(400)
    advice = (await rig.client.get_report()).advice
    assert advice and advice.command == "promptfreeze keep-warm --long-ttl"


async def test_other_remedies(rig: Rig) -> None:
    async def advised() -> str:
        advice = (await rig.client.get_report()).advice
        assert advice
        return advice.command

    await rig.configure(rig.route("shop", *ROUTES["claude"]).replace('rollout = "enabled"', ""))
    task = await rig.open()
    await rig.say(task)
    (rig.workspace / "AGENTS.md").write_text("Use tabs.\n")
    await rig.client.refresh_prompt(task_id=task.task_id)
    await rig.say(task, 9_000)
    assert await advised() == "promptfreeze refresh --append"
    rig.sim.evict()
    await rig.say(task)
    *_, unexplained = (await rig.client.get_report()).actions
    assert (unexplained.command, unexplained.saving) == (f"promptfreeze explain --task {task.task_id}", None)
    rig.sim.reseller = Reseller()
    await work(rig, 20, "shop")
    assert await advised() == "promptfreeze probe shop"


async def test_every_breakdown_adds_up_and_filters_apply(rig: Rig, tmp_path: Path) -> None:
    await rig.configure(pings=True, gap_cap_usd=0.005)
    for route in ("claude", "gpt", "older-gpt"):
        await rig.wait(DAY)
        await work(rig, 2_000, route)
    report = await rig.client.get_report()
    assert report.keep_warm and report.keep_warm.pings == len(rig.pings)
    for rows in (report.by_day, report.by_cause, report.by_route, report.by_task):
        assert len(rows) >= 3
        assert sum(row.attempts for row in rows) == report.attempts == len(rig.sim.requests)
        assert sum(row.cost or 0 for row in rows) == approx(rig.sim.bill.total_cost)
        assert sum(row.avoidable or 0 for row in rows) == approx(report.avoidable)
    assert (await rig.client.get_report(days=1)).by_day == report.by_day[-1:]
    assert (await rig.client.get_report(days=1, utc_offset_minutes=720)).by_day[0].key > report.by_day[-1].key
    assert (await rig.client.get_report(workspace=rig.workspace.as_uri())).attempts == report.attempts
    assert (await rig.client.get_report(workspace=tmp_path.as_uri())).attempts == 0


async def test_no_report_holds_prompt_text_and_names_stay_text(rig: Rig, tmp_path: Path) -> None:
    name = "<b>x</b>'\x1b[2J"
    rig.sim.add_model(name, like="claude-sonnet-5-5")
    route = {"provider": "anthropic", "model": name, "baseUrl": rig.sim.url}
    task = await rig.open(route, kernel="PRIVATE kernel")
    await rig.client.update_task(task_id=task.task_id, title="PRIVATE <script>title</script>")
    await rig.client.add_message(thread_id=task.thread_id, content="PRIVATE question")
    rig.sim.enqueue("PRIVATE answer")
    await rig.send(task)
    await work(rig, 400)
    page = tmp_path / "report.html"
    for text in (await cli("report"), await cli("report", "--json", "--html", page), page.read_text()):
        assert task.task_id in text and not any(secret in text for secret in ("PRIVATE", KEY, "\x1b"))

    await cli("report", "--titles", "--html", page)
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attrs: tags.update([tag, *dict(attrs)])
    parser.handle_data = texts.append
    parser.feed(page.read_text())
    assert "PRIVATE <script>title</script>" in texts and "anthropic/<b>x</b>'\\x1b[2J" in texts
    assert not tags & {"script", "b", "src", "href"}


async def test_explain(rig: Rig) -> None:
    await rig.open()
    assert "No requests" in await cli("explain", cwd=rig.workspace)
    await rig.wait(1)
    task = await work(rig, 420)
    text = await cli("explain", "--task", task.task_id, "--thread", task.thread_id[:-2])
    assert "#2 This request cost $0.06 extra because the cache expired after 7 minutes idle." in text
    found = json.loads(await cli("explain", "--json", "-n", "2", cwd=rig.workspace))
    assert [attempt["explanation"]["reason"] for attempt in found["attempts"]] == ["expired"] * 2


async def test_pausing_a_task(rig: Rig) -> None:
    await rig.configure(pings=True)
    task = await work(rig, 20)
    for word, paused in (("pause", True), ("resume", False)):
        await cli("keep-warm", word, cwd=rig.workspace)
        status = (await rig.current(task)).keep_warm
        assert status and status.paused == paused


def test_consent_is_asked_for_and_the_config_keeps_its_form(home: Home, tmp_path: Path) -> None:
    original = (
        "\ufeff# Mine\r\n[keepWarm]\r\ngapCapUsd = 0.25 # careful\r\n\r\n[defaults]\r\nmode = 'act'\r\n"
    )
    real = tmp_path / "dotfiles.toml"
    real.write_bytes(original.encode())
    real.chmod(0o600)
    home.config_path.parent.mkdir(parents=True, exist_ok=True)
    home.config_path.symlink_to(real)

    for answers, code in (("", 2), ("n\n", 1), ("y\nn\n", 1)):
        refused = run_cli("keep-warm", "--pings", "--long-ttl", input=answers)
        assert (
            refused.returncode == code and "spend your money" in refused.stderr and "$0.25" in refused.stderr
        )
        assert real.read_bytes() == original.encode()

    given = run_cli("keep-warm", "--pings", "--gap-cap", "0.1", "--json", input="y\n")
    assert json.loads(given.stdout) == {"pings": True, "longTtl": False, "gapCapUsd": 0.1, "dailyCapUsd": 2}
    assert real.read_bytes().decode() == original.replace("0.25 # careful", "0.1 # careful\r\npings = true")
    assert real.stat().st_mode & 0o777 == 0o600
    assert "off; --pings" in run_cli("keep-warm", "--no-pings").stdout


@pytest.mark.parametrize(
    ("config", "option", "cause"),
    [
        ("[keep_warm", "--no-pings", "config.toml"),
        *(("", f"--daily-cap={bad}", "dollars") for bad in ("nan", "-1")),
    ],
)
def test_bad_input_changes_nothing(home: Home, config: str, option: str, cause: str) -> None:
    write_config(home, config)
    done = run_cli("keep-warm", option)
    assert done.returncode == 2 and cause in done.stderr and home.config_path.read_text() == config


async def test_an_agent_that_sends_no_markers_is_told_so(rig: Rig) -> None:
    task = await rig.open()
    usage = {"input_tokens": 90_000, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    for _ in range(3):
        await rig.client.report_usage(task_id=task.task_id, usage=usage | {"output_tokens": 1})
    assert "Switch on the agent's prompt caching" in (await rig.client.get_report()).advice.summary
