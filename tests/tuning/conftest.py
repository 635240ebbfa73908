import os
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from promptfreeze.adapters import agent_settings
from promptfreeze_protocol.home import Home
from tests.support.costs import Rig, running_rig


@pytest.fixture
async def rig(home: Home, workspace: Path, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Rig]:
    for name in [name for name in os.environ if "PROMPT_CACH" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(agent_settings, "MANAGED_FOLDERS", (str(workspace.parent / "managed"),))
    async with running_rig(home, workspace) as rig:
        yield rig
        assert not rig.sim.rejections
