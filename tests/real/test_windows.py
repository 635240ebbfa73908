"""The Windows code paths, with Windows' own Python under Wine."""

import platform
from pathlib import Path

import pytest

from . import wine
from .third_party import run_isolated


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Wine runs x86-64 programs only on x86-64")
@pytest.mark.timeout(1200)
def test_the_whole_job_on_windows(tmp_path: Path) -> None:
    wine.prepare(tmp_path)
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'session'}"]
    done = run_isolated(["-m", "pytest", *options, "tests/real/windows_session.py"])
    assert done.returncode == 0, done.stdout + done.stderr
