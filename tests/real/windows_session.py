"""Runs only through test_windows.py, where nothing but loopback exists."""

from pathlib import Path

from . import wine
from .third_party import require_isolation
from .whole_job import Build, do_the_whole_job


async def test_the_whole_job(request, tmp_path: Path) -> None:
    require_isolation()
    programs = Path(request.config.option.basetemp).parent / "venv/Scripts"
    (workspace := tmp_path / "My Projekt ü").mkdir()
    python = wine.windows_path(programs / "python.exe")
    build = Build(
        ["wine", programs / "promptfreeze.exe"], wine.environment(), workspace, python, wine.windows_path
    )
    with wine.running():
        await do_the_whole_job(build, tmp_path / "Jörg Ö")
