from pathlib import Path

import pytest

from promptfreeze_protocol.home import Home
from tests.support import run_cli, start_daemon, write_config

from .conftest import KEY, as_json, succeed


def findings(status: str) -> list[str]:
    checks = as_json("doctor")["checks"]
    return [f"{c['name']}: {c['message']} {c['remedy']}" for c in checks if c["status"] == status]


def test_a_new_setup_is_healthy(rules: Path) -> None:
    before = succeed("report")
    assert "1 prompt input" in succeed("doctor")
    assert not findings("fault")
    assert as_json("daemon", "status")["tasks"] == 0
    assert succeed("report") == before


def test_a_daemon_that_answers_but_cannot_record_is_a_fault(home: Home, rules: Path) -> None:
    start_daemon(home, "from promptfreeze.app.cache.ledger import Ledger; Ledger.record = None")
    (fault,) = findings("fault")
    assert fault.startswith("recording:") and "daemon stop" in fault
    succeed("daemon", "stop")
    assert not findings("fault")


def test_a_daemon_whose_install_was_removed_is_named_and_replaced(home: Home, rules: Path) -> None:
    start_daemon(home, "from promptfreeze_protocol import install; install.FOLDER = '/uninstalled'")
    pid = as_json("daemon", "status")["pid"]
    assert any("/uninstalled" in warning for warning in findings("warning"))
    assert as_json("daemon", "status")["pid"] != pid


def test_the_example_config_is_valid_and_keys_are_only_named(
    home: Home, rules: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_config(home, (Path(__file__).parents[2] / "examples/config.toml").read_text())
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    report = succeed("doctor")
    assert "has its key in ANTHROPIC_API_KEY" in report and KEY not in report
    assert "Set OPENAI_API_KEY" in report and "promptfreeze probe reseller" in report


def test_a_broken_config_is_a_fault(home: Home, rules: Path) -> None:
    write_config(home, "\n[routes\n")
    (fault,) = findings("fault")
    assert "line 2" in fault and str(home.config_path) in fault
    assert run_cli("doctor").returncode == 1


def test_it_examines_the_rest_when_the_daemon_cannot_start(home: Home, rules: Path) -> None:
    succeed("tasks")
    succeed("daemon", "stop")
    (store,) = (file for file in home.state_dir.glob("*.*") if file.read_bytes().startswith(b"SQLite"))
    store.write_bytes(b"damaged" * 1000)
    (rules.parent / "CLAUDE.md").symlink_to("CLAUDE.md")
    (fault,) = findings("fault")
    assert str(store) in fault and "move it aside" in fault
    assert any(warning.startswith("skipped: CLAUDE.md") for warning in findings("warning"))
