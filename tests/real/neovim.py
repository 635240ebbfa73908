"""A headless Neovim, driven over its own socket so that its event loop runs as it does for a user."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.real.tools import conda_prefix

PLUGIN = Path(__file__).parents[2] / "editor-client/neovim"
_HANG_SECONDS = 60


class Neovim:
    def __init__(self, program: Path, socket: Path) -> None:
        self._remote = [program, "--clean", "--headless", "--server", socket]

    def value(self, expression: str) -> Any:
        """The value of a Lua expression."""
        lua = f"vim.json.encode({{ value = {expression}, is_object = true }})".replace("'", "''")
        return json.loads(self._run("--remote-expr", f"luaeval('{lua}')")).get("value")

    def type(self, keys: str) -> None:
        self._run("--remote-send", keys)

    async def until(self, expression: str, wanted: Callable[[Any], object] = bool) -> Any:
        deadline = time.monotonic() + _HANG_SECONDS
        while not wanted(value := self.value(expression)):
            assert time.monotonic() < deadline, f"{expression} is still {value!r}"
            await asyncio.sleep(0.05)
        return value

    def _run(self, *arguments: str) -> str:
        done = subprocess.run(
            [*self._remote, *arguments], capture_output=True, encoding="utf-8", timeout=_HANG_SECONDS
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def running_neovim(folder: Path, config: str = "") -> Iterator[Neovim]:
    """Neovim in `folder`, with the plugin installed as its README says for `packpath`."""
    program = conda_prefix("nvim") / "bin/nvim"
    settings = Path.home() / ".config/nvim"
    (settings / "pack/local/start").mkdir(parents=True)
    (settings / "pack/local/start/promptfreeze").symlink_to(PLUGIN)
    (settings / "init.lua").write_text(Path(__file__).with_name("neovim_init.lua").read_text() + config)
    socket = Path.home() / "nvim.sock"
    with subprocess.Popen(
        [program, "--headless", "--listen", socket],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
    ) as process:
        try:
            while not socket.exists():
                assert process.poll() is None, "Neovim did not start"
                time.sleep(0.02)
            neovim = Neovim(program, socket)
            yield neovim
            assert neovim.value("vim.v.errmsg") == ""
        finally:
            process.kill()
