"""No key in config.toml's comments, and no token in a base URL, is left in the state folder."""

from dataclasses import replace

import pytest

from promptfreeze.app.probes import run
from promptfreeze.core.redaction import is_redacted, redacted_url
from promptfreeze_protocol.client import Client
from tests.simulator import ANTHROPIC, cache_field_unsupported
from tests.support import in_process_daemon, write_config
from tests.support.conversations import Chat, refusal
from tests.support.gateway import Agent, RunningGateway

CONFIG = """# api_key = "sk-SECRET-comment"
log_level = "debug"
[routes.shop]
provider = "anthropic"
model = "claude-sonnet-5-5"
base_url = "{url}/t/SECRETpath?k=SECRETquery"  # SECRET
api_key_env = "sk-SECRET-pasted"
rollout = "enabled"
"""


def leaks(home):
    files = (file for file in home.state_dir.rglob("*") if file.is_file() and file != home.config_path)
    return [file.name for file in files if b"SECRET" in file.read_bytes()]


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://api.openai.com/v1", "https://api.openai.com/v1"),
        (
            "https://a.test/v1beta/openai?api-version=2026-01-01",
            "https://a.test/v1beta/openai?api-version=2026-01-01",
        ),
        ("http://a.test:8080/abc/v1", "http://a.test:8080/~ba7816bf8f01/v1"),
        ("https://me:pw@a.test/api?abc#abc", "https://a.test/api?~ba7816bf8f01"),
    ],
)
def test_the_stored_form_of_a_url_never_changes(url, kept):
    assert redacted_url(url) == redacted_url(kept) == kept and is_redacted(kept) == ("~" in kept)


async def test_none_is_stored_and_every_conversation_goes_on(home, sim, workspace, monkeypatch):
    monkeypatch.setattr(run, "SETTLE_SECONDS", 0)
    write_config(home, CONFIG.format(url=sim.url))
    async with in_process_daemon(home), await Client.connect([workspace], home, False) as client:
        chat = await Chat.open(client, sim, workspace, ANTHROPIC, route="shop")
        await client.probe_route(route="shop", api_key="key", command_id="probe")
        await chat.turn()
        await client.update_task(task_id=chat.task_id, title="Shop", command_id="title")
        await chat.say()
        prepared = await chat.prepare(commandId="prepare")
        gateway = await RunningGateway.start(f"{sim.url}/SECRETgateway", workspace, {})
        await Agent(gateway.url).say("Hello.")
        await gateway.stop()
        report = await client.get_report()
        assert report.attempts == 2 and "SECRET" not in report.model_dump_json() and not leaks(home)
    async with in_process_daemon(home), await Client.connect([workspace], home, False) as client:
        chat = replace(chat, client=client)
        again = await chat.prepare()
        assert (again.request_id, again.url, again.body) == (prepared.request_id, prepared.url, prepared.body)
        await chat.generate()
        assert chat.last.path.startswith("/t/SECRETpath/") and "SECRETquery" in chat.last.path
        assert (await client.list_attempts(task_id=chat.task_id)).attempts[-1].explanation.reason == "hit"
        await chat.turn("Again.", cache_field_unsupported("cache_control"))
        assert (await chat.task()).route.dropped_fields
    assert not leaks(home)


async def test_a_broken_config_never_sends_to_a_redacted_url(home, sim, workspace):
    write_config(home, CONFIG.format(url=sim.url))
    async with in_process_daemon(home), await Client.connect([workspace], home, False) as client:
        chat = await Chat.open(client, sim, workspace, ANTHROPIC, route="shop")
        write_config(home, "[broken")
        await chat.update(mode="act")
        await chat.turn()
    async with in_process_daemon(home), await Client.connect([workspace], home, False) as client:
        chat = replace(chat, client=client)
        await chat.say()
        assert "config.toml" in (await refusal(chat.generate())).message and len(sim.requests) == 1


async def test_a_route_that_a_host_gave_goes_with_its_task(home, sim, workspace):
    async with in_process_daemon(home), await Client.connect([workspace], home, False) as client:
        route = {"provider": "anthropic", "model": "claude-sonnet-5-5", "baseUrl": f"{sim.url}/SECRET"}
        chat = await Chat.open(client, sim, workspace, ANTHROPIC, route=route)
        await chat.turn()
        await client.delete_task(task_id=chat.task_id, command_id="delete")
        assert not leaks(home)


async def test_what_version_1_stored_is_erased(released, home, store):
    assert leaks(home) == [store.name]
    async with in_process_daemon(home):
        assert not leaks(home)
