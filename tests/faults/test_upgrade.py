"""A newer client arrives while an older daemon is in the middle of work."""

from dataclasses import replace

from promptfreeze_protocol import VERSION
from tests.simulator import ANTHROPIC, Gate
from tests.support import start_version
from tests.support.conversations import Chat, refusal
from tests.support.tasks import write


async def test_every_thread_and_editor_goes_on_after_an_upgrade(home, connect, start_peer, sim, workspace):
    start_version(home, "0.0.9")
    old = await connect(start=False)
    streaming, hosted = [await Chat.open(old, sim, workspace, ANTHROPIC) for _ in range(2)]
    await hosted.say("Once.", commandId="first")
    prepared = await hosted.prepare()
    await streaming.say()
    running = await streaming.held(gate := Gate())
    cut = streaming.last

    editor = await start_peer()
    assert (await editor.initialize(workspace))["serverInfo"]["version"] == VERSION
    await gate.disconnected
    assert (await refusal(running)).reason in ("cancelled", "daemon_unavailable")
    await old.wait_closed()

    new = await connect()
    streaming, hosted = replace(streaming, client=new), replace(hosted, client=new)
    answer = (await streaming.thread()).messages[-1]
    assert answer.status == "stopped" and answer.text
    await streaming.turn()
    assert streaming.last.extends(cut)
    assert (await hosted.prepare()).body == prepared.body
    assert (await hosted.send(prepared)).action == "done"
    await hosted.say("Once.", commandId="first")
    assert [message.role for message in (await hosted.thread()).messages] == ["user", "assistant"]
    write(workspace, "AGENTS.md", "Be brief.")
    await editor.notification("promptfreeze/freshnessChanged", lambda n: n["freshness"]["status"] == "stale")
