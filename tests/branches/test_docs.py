"""The example in docs/branches.md works as printed."""

import ast
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/branches.md"


async def test_the_three_flows_as_documented(chat):
    answer = await chat.turn(chat.root, "Use a **bounded** queue, and retry twice.")
    [_, code] = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    names = {"client": chat.client, "answer": answer, "thread_id": chat.root, "key": "key"}
    await eval(compile(code, PAGE.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    _, branch, same_thread = (request.text for request in chat.sim.requests)
    assert "Why bounded?" in branch and "Make it three." in same_thread and "Ship where?" in same_thread
