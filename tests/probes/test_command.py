"""`promptfreeze probe`, with the daemon as a process of its own."""

import json
import os
import subprocess

import pytest

from tests.simulator import HttpError, Simulator
from tests.support import COMMAND, kill_daemon, run_cli
from tests.support.stdio import HANG_SECONDS

from .sellers import KEY, MAKER_KEY, able, configure, route_to, seller


@pytest.fixture
def sim(home, monkeypatch):
    monkeypatch.setenv("SELLER_KEY", KEY)
    with seller() as sim:
        configure(home, shop=route_to(sim))
        yield sim


def answered(answer: str) -> subprocess.CompletedProcess[str]:
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(f"{answer}\n".encode())
        command = [*COMMAND, "probe", "shop"]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=HANG_SECONDS)


def test_nothing_is_sent_before_a_yes(sim):
    piped = run_cli("probe", "shop", input="y\n")
    assert piped.returncode == 2 and "--yes" in piped.stderr
    assert json.loads(run_cli("probe", "shop", "--json").stdout)["error"]["reason"] == "not_confirmed"
    plan = json.loads(run_cli("probe", "shop", "--dry-run", "--json", "--yes").stdout)
    declined = answered("n")
    assert declined.returncode == 1 and f"at most ${plan['maxCost']:.2f}" in declined.stdout
    assert not sim.requests
    agreed = answered("y")
    assert agreed.returncode == 0 and "rollout is now enabled" in agreed.stdout
    assert len(sim.requests) == plan["requests"]


def test_a_pass_survives_a_kill_and_leaves_no_key_or_text_on_disk(sim, home):
    with Simulator(responder=able, keys=[MAKER_KEY]) as maker:
        configure(home, shop=route_to(sim), maker=route_to(maker, rollout="enabled", apiKeyEnv="MAKER_KEY"))
        done = run_cli("probe", "shop", "--compare", "maker", "-y", "--json", env={"MAKER_KEY": MAKER_KEY})
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "passed")
    kill_daemon(home)
    stored = b"".join(path.read_bytes() for path in home.config_path.parent.rglob("*") if path.is_file())
    assert b"reportedCost" in stored
    nonce = sim.requests[1].text[:32]
    assert not [secret for secret in (KEY, MAKER_KEY, nonce, "Quillon") if secret.encode() in stored]
    assert json.loads(run_cli("probe", "shop", "-n", "--json").stdout)["route"]["rollout"] == "enabled"


def test_a_refusal_stays_visible_and_a_failure_is_told_apart(sim):
    sim.reseller.strips_markers = True
    refused = run_cli("probe", "shop", "-y")
    assert refused.returncode == 1 and "Refused (markers_stripped)" in refused.stdout
    sim.enqueue(HttpError(401, f"\x1b[2JBad key {KEY}"))
    failed = run_cli("probe", "shop", "-y")
    assert failed.returncode == 2 and "Inconclusive (key_rejected)" in failed.stdout
    assert KEY not in failed.stdout and "\x1b" not in failed.stdout
    assert "refused it (markers_stripped)" in run_cli("probe", "shop", "--dry-run").stdout


def test_own_cases_come_from_a_file_that_is_checked_before_anything_is_sent(sim, tmp_path):
    cases, case = tmp_path / "cases.toml", '[[cases]]\nname = "capital"\nprompt = "Peru?"\n'
    for text, cause in ((case, "cases.0: a case needs contains"), ("", "[[cases]]"), ("[[", "at end of")):
        cases.write_text(text)
        refused = run_cli("probe", "shop", "--cases", cases, "--yes")
        assert refused.returncode == 2 and cause in refused.stderr and not sim.requests
    cases.write_text(f'{case}contains = ["Lima"]\n', encoding="utf-16")
    result = run_cli("probe", "shop", "--cases", cases, "--yes")
    assert result.returncode == 1 and "failed  capital" in result.stdout and "quality_failed" in result.stdout
