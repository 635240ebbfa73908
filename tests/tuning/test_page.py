"""A report says no more than is known, and loses nothing of a long record."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.costs import Rig

from .senders import Agent, cli, generate
from .test_bills import SUBSCRIBER

DAY = 86_400


async def test_a_headline_says_what_is_unknown(rig: Rig) -> None:
    counted, uncounted = await rig.open(), await rig.open()
    await rig.say(counted)
    await rig.client.report_usage(
        task_id=uncounted.task_id, usage={"prompt_tokens": 9_000, "completion_tokens": 1}
    )
    headline = (await rig.client.get_report()).headline
    assert "1 reported no cache counts" in headline and "nothing to gain" not in headline

    await rig.client.delete_task(task_id=uncounted.task_id)
    rig.sim.add_model("unlisted", like="claude-sonnet-5-5")
    await generate(rig, [400, 5])
    await generate(rig, [5] * 6, {"provider": "anthropic", "model": "unlisted", "baseUrl": rig.sim.url})
    headline = (await rig.client.get_report()).headline
    assert headline.startswith("At least $") and "6 of 9 requests" in headline and "%" not in headline


async def test_an_empty_selection_says_why(rig: Rig, tmp_path: Path) -> None:
    await generate(rig, [5])
    await rig.jump(9 * DAY)
    assert f"in {tmp_path.resolve() / 'typo'}, but there are some" in await cli(
        "report", "-w", tmp_path / "typo"
    )
    assert "in the last 3 days, but there are earlier" in await cli("report", "--days", "3")


async def test_a_long_record_keeps_its_days_its_note_and_its_files(rig: Rig, tmp_path: Path) -> None:
    await Agent(headers=SUBSCRIBER).gateway(rig, [5])
    await rig.jump(400 * DAY)
    for _ in range(100):
        task = await rig.open(kernel="Be brief.")
        await rig.client.report_usage(
            task_id=task.task_id, usage={"input_tokens": 99_000, "output_tokens": 1}
        )
    task = await rig.open()
    await rig.say(task)
    (rig.workspace / "AGENTS.md").write_text("Use tabs.\n")
    await rig.client.refresh_prompt(task_id=task.task_id)
    await rig.say(task)
    await cli("report", "--html", tmp_path / "page.html")
    page, report = (tmp_path / "page.html").read_text(), await rig.client.get_report()
    columns = re.findall(r'title="5 days from ([\d-]+): \$([\d.]+)', page)
    assert columns[0][0] == report.by_day[0].key
    assert sum(float(cost) for _, cost in columns) == pytest.approx(report.cost, abs=0.02)
    assert "ran on a subscription" in page and "AGENTS.md" in page


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="TZ does not move the clock here")
async def test_each_day_has_the_offset_of_its_own_time(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    year = time.gmtime().tm_year - 1
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    for month in (1, 7):
        rig.clock.now = datetime(year, month, 10, 22, 30, tzinfo=UTC).timestamp()
        await generate(rig, [5])
    days = [row["key"] for row in json.loads(await cli("report", "--json"))["byDay"]]
    assert days == [f"{year}-01-10", f"{year}-07-11"]
