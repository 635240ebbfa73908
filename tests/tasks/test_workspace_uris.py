"""Every spelling of a folder's URI is one workspace."""

import pytest

from promptfreeze_protocol.errors import Refusal
from tests.support import in_process_daemon


async def test_spellings_of_one_folder(home, connect, workspace):
    folder = workspace / "a b;é#%41"
    folder.mkdir()
    uri = folder.as_uri()
    path = uri.removeprefix("file://")
    async with in_process_daemon(home):
        client = await connect(start=False)
        for spelling in (
            uri,
            f"{uri}/",
            f"file:{path}",
            f"file://localhost{path}",
            uri.replace("%C3%A9", "é"),
        ):
            assert (await client.open_task(workspace=spelling)).workspace == uri
        for spelling in (f"https://localhost{path}", "file://", f"file://[{path}"):
            with pytest.raises(Refusal, match="file: URI"):
                await client.open_task(workspace=spelling)
