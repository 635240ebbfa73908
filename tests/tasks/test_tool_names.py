"""Within a task, a tool's name never passes to another owner."""

import random

import pytest

from promptfreeze_protocol.errors import Refusal
from tests.support.costs import Rig, running_rig

DELETE = [{"name": "delete_row"}]


@pytest.fixture
async def rig(home, workspace):
    async with running_rig(home, workspace) as rig:
        yield rig


async def names_after(rig: Rig, task, **inputs):
    await rig.client.update_task(task_id=task.task_id, inputs=inputs)
    await rig.client.refresh_prompt(task_id=task.task_id)
    prompt = await rig.client.get_prompt(task_id=task.task_id)
    return {tool.name: (tool.server, tool.server_name) for tool in prompt.tools}


async def verdicts(rig: Rig, task):
    names = ("delete_row", "prod__delete_row")
    return [(await rig.client.check_tool_call(task_id=task.task_id, name=name)).verdict for name in names]


async def test_a_name_and_its_toggle_stay_with_their_server(rig: Rig):
    task = await rig.open(mcpServers={"staging": DELETE})
    staging, prod = {"delete_row": ("staging", "delete_row")}, {"prod__delete_row": ("prod", "delete_row")}
    assert await names_after(rig, task, mcpServers={"staging": DELETE, "prod": DELETE}) == staging | prod

    off = {"tools": {"staging__delete_row": False}}
    await rig.client.update_task(task_id=task.task_id, inputs={"toggles": off})
    assert await verdicts(rig, task) == ["revoked", "allowed"]
    assert await names_after(rig, task) == prod
    await rig.configure()
    assert await names_after(rig, task) == prod
    assert await verdicts(rig, task) == ["unknown", "allowed"]
    assert await names_after(rig, task, toggles=None) == staging | prod


async def test_a_new_host_tool_does_not_take_a_name_that_a_server_had(rig: Rig):
    task = await rig.open(mcpServers={"staging": DELETE})
    staging, host = {"delete_row": ("staging", "delete_row")}, {"host__delete_row": (None, "delete_row")}
    assert await names_after(rig, task, tools=DELETE) == host | staging
    assert await names_after(rig, task, mcpServers={}) == host
    await rig.configure()
    for name, verdict in (("delete_row", "unknown"), ("host__delete_row", "allowed")):
        assert (await rig.client.check_tool_call(task_id=task.task_id, name=name)).verdict == verdict
    assert await names_after(rig, task, mcpServers={"staging": DELETE}) == host | staging
    with pytest.raises(Refusal, match="'delete_row' cannot be renamed"):
        await names_after(rig, task, tools=[{"name": "delete_row", "type": "bash_20250124"}])


async def test_servers_that_come_and_go_never_swap_names(rig: Rig):
    seeded, task, meanings = random.Random(3), await rig.open(tools=[{"name": "get"}]), {"get": (None, "get")}
    for _ in range(12):
        servers = {
            server: [{"name": name} for name in seeded.sample(["get", "a.b", "a_b", "x__get"], 2)]
            for server in seeded.sample(["w", "x", "y", "z"], seeded.randrange(4))
        }
        tools = [{"name": name} for name in seeded.sample(["get", "a_b", "x__get"], seeded.randrange(3))]
        for name, (server, there) in (await names_after(rig, task, mcpServers=servers, tools=tools)).items():
            assert meanings.setdefault(name, (server, there or name)) == (server, there or name)
        assert (await rig.current(task)).freshness.status == "fresh"
    assert len(set(meanings.values())) == len(meanings) > 8


async def test_a_tools_own_fields_are_frozen_and_outlast_a_restart(rig: Rig):
    bash = {"type": "bash_20250124", "name": "bash", "strict": True}
    task = await rig.open(tools=[bash])
    await rig.configure()
    await rig.say(task)
    assert rig.sim.requests[-1].body["tools"] == [bash]
    assert (await rig.current(task)).freshness.status == "fresh"
    with pytest.raises(Refusal, match=r"'bash' has type, strict, which needs runtime\.nativeTools"):
        await rig.open(tools=[bash], runtime={"nativeTools": False})
