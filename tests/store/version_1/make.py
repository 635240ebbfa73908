"""Has the first release write the store that `test_version_1.py` opens. Run it from a clone, on POSIX.

It exports that commit and runs again inside it, so the imports below are the release's own modules.
"""

import asyncio
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import orjson

RELEASE = "9ec1ef8"
HERE = Path(__file__).resolve().parent
ROOT = Path("/tmp/promptfreeze-version-1")
FILES = {"AGENTS.md": "Use tabs.\n", ".claude/rules/tests.md": "---\npaths: tests/**\n---\nTest it.\n"}
QUESTION = "And what comes next?"
CONFIG = """# api_key = "sk-SECRET-in-a-comment"
[keep_warm]
pings = true
[routes.claude]
provider = "anthropic"
model = "claude-sonnet-5-5"
base_url = "{url}"
rollout = "enabled"
[routes.shop]
provider = "anthropic"
model = "claude-sonnet-5-5"
base_url = "{url}/t/SECRET7f3a9c0b51d24e68"
"""


def export_and_run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[2])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(ROOT),
            "PROMPTFREEZE_HOME": str(ROOT / "home"),
            "PYTHONPATH": f"{folder}:{folder}/daemon:{folder}/protocol",
        }
        ROOT.mkdir()
        try:
            subprocess.run([sys.executable, __file__, "inside"], env=environment, cwd=folder, check=True)
        finally:
            shutil.rmtree(ROOT)


async def conversations(client, sim, workspace):
    """Every thread that can go on."""
    from tests.conversations.support import PNG, Chat, refusal

    from tests.simulator import ANTHROPIC, APIS, Gate, HttpError, Reasoning, Reply, ToolCall, text_of

    chats = {}

    async def start(name, api=ANTHROPIC, **inputs):
        # A cache key would otherwise depend on the workspace's path.
        inputs |= {"cacheNamespace": "fixture"}
        chats[name] = await Chat.open(client, sim, workspace, api, kernel=name + text_of(5000), **inputs)
        return chats[name]

    for api in APIS:
        chat = await start(api, api)
        thinking = Reply(Reasoning("Hm."), "Reading.", ToolCall("read", {"path": "a"}, id="call_a"))
        content = [
            {"type": "text", "text": "Read é."},
            {"type": "image", "mediaType": "image/png", "data": PNG},
        ]
        await chat.turn(content, thinking, runtimeControl="It is Monday.")
        await chat.give_results("call_a", touchedPaths=["tests/a.py"])
        answer = await chat.generate("Use a queue for the jobs. Retry each job twice.")
        await chat.update(projectContract="Be brief.")
        await chat.refresh("append")
        quote = {"sourceMessageId": answer.id, "anchor": {"exact": "twice"}, "comment": "Why?"}
        await chat.turn("Explain.", quotes=[quote])
        fork = await client.fork_thread(message_id=answer.id, anchor={"exact": "a queue"}, title="Queues")
        chats[f"{api} fork"] = replace(chat, thread_id=fork.thread_id)
        await chats[f"{api} fork"].turn("Which?")
        artifact = await client.add_artifact(
            message_id=answer.id, markdown="# Plan\n\nShip it.", title="Plan"
        )
        comments = [{"anchor": {"exact": "Ship"}, "comment": "When?"}]
        await client.comment_on_artifact(artifact_id=artifact.id, comments=comments)
        await chat.call("updateDraft", edits=[{"op": "setText", "text": "Unsent."}])

    chat = await start("compacted")
    await chat.turn(text_of(2000))
    await chat.call("commitCompaction", summary=(await chat.generate("So far.", purpose="compaction")).text)
    await chat.turn()
    await chat.call("editLatestTurn", content="Rather this.")
    await chat.generate()

    chat = await start("faults")
    await chat.say()
    await refusal(chat.generate(HttpError(401)))
    running = await chat.held(Gate())
    await chat.call("stop")
    await running

    chat = await start("host-sent")
    await chat.say()
    await chat.send(await chat.prepare())
    await (await start("token", route="shop")).turn()
    await client.probe_route(route="shop", api_key="key")

    reported = await Chat.open(client, sim, workspace, ANTHROPIC, route="claude")
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 6000, "cache_read_input_tokens": 0}
    await client.report_usage(task_id=reported.task_id, usage=usage | {"output_tokens": 5})
    await client.close_task(task_id=reported.task_id)
    return chats


async def observed(sim, workspace):
    """What each agent would send next."""
    from tests.gateway.rig import Agent, RunningGateway, post

    from tests.simulator import text_of

    gateway, following = await RunningGateway.start(sim.url, workspace, {}), []
    speakers = {
        "with ids": {"x-session-id": "a"},
        "without ids": {},
        "subscription": {"x-session-id": "b", "authorization": "Bearer sk-ant-oat-dummy"},
        "subagent": {"x-session-id": "c", "x-parent-session-id": "a"},
    }
    for name, headers in speakers.items():
        agent = Agent(gateway.url, headers, f"{name} {FILES['AGENTS.md']} {text_of(5000)}")
        await agent.say(name)
        await agent.say("Go on.")
        following.append(["/v1/messages", headers, agent.body(QUESTION)])
    for path, field in (("/v1/chat/completions", "messages"), ("/v1/responses", "input")):
        headers = {"x-session-id": field, "authorization": "Bearer key"}
        history = [{"role": "system", "content": field + text_of(5000)}, {"role": "user", "content": "Hi."}]
        await post(gateway.url + path, headers, json={"model": "gpt-6.1-sol", field: history})
        history += [{"role": "assistant", "content": "OK."}, {"role": "user", "content": QUESTION}]
        following.append([path, headers, {"model": "gpt-6.1-sol", field: history}])
    await gateway.stop()
    return following


async def answers(client):
    """What the release says that its store holds."""
    found = []

    async def ask(method, **params):
        found.append([method, params, await client.request(method, params)])
        return found[-1][2]

    for task in (await client.list_tasks(include_closed=True)).tasks:
        await ask("getTask", taskId=task.task_id)
        await ask("listAttempts", taskId=task.task_id)
        if task.kind == "managed" and not task.closed:
            await ask("getPrompt", taskId=task.task_id)
            for thread in (await ask("listThreads", taskId=task.task_id))["threads"]:
                await ask(
                    "getThread", threadId=thread["threadId"], includeInherited=True, includeContext=True
                )
                await ask("getDraft", threadId=thread["threadId"])
    await ask("getReport")
    await ask("listRoutes")
    return found


async def make() -> None:
    from tests.conversations.support import Chat

    from promptfreeze.app import probe_run
    from promptfreeze_protocol.client import Client
    from promptfreeze_protocol.home import Home
    from tests.simulator import ANTHROPIC, Simulator
    from tests.support import Clock, in_process_daemon, write_config

    probe_run.SETTLE_SECONDS = 0
    home, workspace, clock = Home.at(ROOT / "home"), ROOT / "workspace", Clock(time.time() - 285)
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    async with Simulator(clock=clock) as sim:
        write_config(home, config := CONFIG.format(url=sim.url))
        async with in_process_daemon(home, clock) as app, await Client.connect([workspace]) as client:
            pinged = await Chat.open(client, sim, workspace, ANTHROPIC, route="claude")
            await pinged.turn()
            clock.advance(285)
            await app.state.keep_warm.tick()
            await client.pause_keep_warm(task_id=pinged.task_id, paused=True)
            chats = await conversations(client, sim, workspace) | {"pinged": pinged}
            waiting = await Chat.open(client, sim, workspace, ANTHROPIC)
            command = {"threadId": waiting.thread_id, "content": "Once.", "commandId": "once"}
            once = await client.request("addMessage", command)
            prepared = await waiting.prepare()
            record = {
                "workspace": str(workspace),
                "url": sim.url,
                "now": clock.now,
                "files": FILES,
                "config": config,
                "question": QUESTION,
                "command": [command, once["id"]],
                "open request": [waiting.thread_id, prepared.request_id, prepared.body],
                "observed": await observed(sim, workspace),
                "answers": await answers(client),
                "sent": [[r.time, r.api, r.headers, r.body] for r in sim.requests if r.status == 200],
                "contexts": {
                    f.parent.name: f.read_text() for f in home.state_dir.glob("tasks/*/context.json")
                },
                "next": {},
            }
        (HERE / "store.db.xz").write_bytes(lzma.compress((home.state_dir / "promptfreeze.db").read_bytes()))
        async with in_process_daemon(home, clock), await Client.connect([workspace]) as client:
            for name, chat in chats.items():
                await replace(chat, client=client).turn(QUESTION)
                blocks = [block.text for block in chat.last.blocks]
                record["next"][name] = [chat.task_id, chat.thread_id, blocks, chat.last.usage.read]
        assert not sim.rejections
    (HERE / "record.json.xz").write_bytes(lzma.compress(orjson.dumps(record)))


if __name__ == "__main__":
    asyncio.run(make()) if sys.argv[1:] == ["inside"] else export_and_run()
