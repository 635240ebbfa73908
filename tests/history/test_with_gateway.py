"""A session that a gateway sees too, and a gateway that serves several projects."""

import shutil
import time

import psutil
import pytest

from tests.simulator import Simulator, text_of
from tests.support.gateway import Agent, RunningGateway, recorded
from tests.support.transcripts import ClaudeCode, Cline, Counts, OpenCode

from .conftest import causes, everything, import_history


@pytest.fixture
async def served(workspace):
    async with Simulator() as sim:
        gateway = await RunningGateway.start(sim.url, workspace, {})
        yield sim, gateway
        await gateway.stop()


async def analysis_of(gateway, client) -> psutil.Process:
    await Agent(gateway.url, {"x-opencode-session-id": "warm-up"}, system="Be brief.").say("Hello.")
    [(warm_up, _)] = await recorded(client, 1)
    await client.delete_task(task_id=warm_up.task_id)
    [analyst] = [
        each for each in psutil.Process(gateway.process.pid).children() if "analysis" in str(each.cmdline())
    ]
    return analyst


@pytest.mark.parametrize("transcript_first", [True, False])
@pytest.mark.parametrize(
    ("agent", "header"), [(ClaudeCode, "x-claude-code-session-id"), (OpenCode, "x-opencode-session-id")]
)
async def test_it_is_one_task_and_each_request_counts_once(
    agent, header, transcript_first, served, client, user, workspace
):
    sim, gateway = served
    session = agent(user, workspace, minutes_ago=0)
    talker = Agent(gateway.url, {header: session.id})

    def write_down() -> None:
        request, session.now = sim.requests[-1], time.time()
        bill = request.usage
        session.sent.append(Counts(bill.uncached, bill.read, bill.written, bill.output))
        session.write_turn(session.sent[-1], id=request.response["id"])

    async def say(number: int, through_gateway: bool) -> None:
        talker.url = gateway.url if through_gateway else sim.url
        if transcript_first and through_gateway:
            # The gateway's report waits until the transcript has been read.
            analyst.suspend()
        await talker.say(text_of(200))
        if through_gateway and not transcript_first:
            await recorded(client, number + 1)
        write_down()
        await import_history(client)
        analyst.resume()

    analyst = await analysis_of(gateway, client)
    for number, through_gateway in enumerate([False, True, True, False]):
        await say(number, through_gateway)
    await gateway.stop()
    [(task, attempts)] = await everything(client)
    assert causes(attempts) == ["cold_start", "hit", "hit", "hit"]
    assert [each.raw_usage is not None for each in attempts] == [False, True, True, False]
    assert task.cost.total == pytest.approx(sum(each.usage.total_cost for each in sim.requests[1:]))
    assert (await client.get_report()).cost == pytest.approx(task.cost.total)


@pytest.mark.parametrize("transcript_first", [True, False])
async def test_an_agent_that_tells_a_gateway_no_id_is_one_task_too(
    transcript_first, served, client, user, workspace
):
    sim, gateway = served
    session, talker, analyst = Cline(user, workspace), Agent(gateway.url), await analysis_of(gateway, client)
    for number, through_gateway in enumerate([True, True, False, True]):
        talker.url, session.now = gateway.url if through_gateway else sim.url, time.time()
        if transcript_first:
            analyst.suspend()
        await talker.say(text_of(200))
        if through_gateway and not transcript_first:
            await recorded(client, number + 1)
        bill = sim.requests[-1].usage
        session.write_turn(Counts(bill.uncached, bill.read, bill.written, bill.output))
        await import_history(client)
        analyst.resume()
    await gateway.stop()
    [(task, attempts)] = await everything(client)
    assert causes(attempts) == ["cold_start", "hit", "hit", "hit"]
    assert [each.raw_usage is not None for each in attempts] == [True, True, False, True]
    assert task.cost.total == pytest.approx(sum(each.usage.total_cost for each in sim.requests[1:]))

    await client.delete_task(task_id=task.task_id)
    await client.import_history(home=str(shutil.copytree(user / ".cline", user / "copy/.cline").parent))
    assert not await everything(client)


@pytest.mark.parametrize(
    "naming",
    [
        "# Environment\n - Primary working directory: {}\n",
        "<env>\n  Working directory: {}\n</env>",
        "<cwd>{}</cwd>",
        "4. Working Directory: {}",
    ],
)
async def test_a_standing_gateway_credits_each_session_to_its_project(
    naming, served, client, workspace, tmp_path
):
    _, gateway = served
    (project := tmp_path.resolve() / "other project").mkdir()
    (project / "AGENTS.md").write_text(rules := "Indent with tabs, always.")

    def agent(name: str, folder: object, **more) -> Agent:
        headers = {"x-opencode-session-id": name, "user-agent": "opencode"}
        return Agent(gateway.url, headers, **{"system": f"{rules}\n{naming.format(folder)}"} | more)

    await agent("named", None, system="Write a title.", tools=[]).say("Hello.")
    await recorded(client, 1)
    await agent("named", project).say("Hello.")
    await agent("in a container", "/no/such/folder").say("Hello.")
    (named, attempts), (unnamed, _) = await recorded(client, 3)
    assert (named.workspace, len(attempts), unnamed.workspace) == (project.as_uri(), 2, workspace.as_uri())
    (project / "AGENTS.md").write_text("Indent with spaces, always.")
    assert (await client.get_task(task_id=named.task_id)).freshness.status == "stale"
