"""What goes out under `--freeze`, and what never does."""

import orjson
import pytest

from promptfreeze.providers.apis import api_named
from promptfreeze.providers.catalog.routes import resolve_route
from promptfreeze_protocol.models.inputs import RouteSpec
from tests.simulator import ANTHROPIC, CHAT, RESPONSES, HttpError, Reasoning, Record, Reply, ToolCall, text_of
from tests.support import write_config

from .careless import RULES, Agent
from .conftest import PATHS, UPSTREAM, Rig, enabled_routes

SESSION = {"x-session-id": "one"}


def turn(rig: Rig, agent: Agent, text: str = "") -> Record:
    record = rig.send(agent.api, agent.ask(text), agent.headers)
    agent.hear(record)
    return record


def reads_all_of(earlier: Record, record: Record) -> bool:
    return record.extends(earlier) and record.usage.read >= earlier.usage.read + earlier.usage.written > 0


@pytest.mark.parametrize(
    ("api", "model", "role"),
    [
        (ANTHROPIC, "claude-opus-5", "system"),
        (ANTHROPIC, "claude-sonnet-5", "user"),
        (CHAT, "claude-opus-5", "user"),
        (CHAT, "gpt-5.6-sol", "developer"),
        (RESPONSES, "gpt-6.1-sol", "developer"),
    ],
)
def test_a_changed_line_is_appended_once_and_stays_there(rig, api, model, role):
    agent = Agent(api, model)
    first = turn(rig, agent)
    agent.system[3] = "Use tabs."
    second = turn(rig, agent)
    rig.restart()
    third = turn(rig, agent)
    told = second.blocks[-1]
    assert told.role == role and f"Withdrawn (system prompt):\n{RULES[3]}\n" in told.text
    assert "Added (system prompt):\nUse tabs.\n" in told.text and third.text.count("Use tabs.") == 1
    assert reads_all_of(first, second) and reads_all_of(second, third)


def test_a_wide_turn_finds_the_entry_that_ends_in_an_amendment(rig):
    agent = Agent(headers=SESSION)
    turn(rig, agent)
    agent.system.append("Use tabs.")
    rig.sim.enqueue(Reply(*(part for n in range(15) for part in (f"Step {n}.", ToolCall("read", {})))))
    amended = turn(rig, agent)
    assert amended.usage.uncached == 0 and reads_all_of(amended, turn(rig, agent))


def test_a_date_within_one_long_paragraph_is_appended_alone(rig):
    agent = Agent(system=[" ".join([*RULES[:20], "Today is Monday.", *RULES[20:]])])
    first = turn(rig, agent)
    agent.system[0] = agent.system[0].replace("Monday", "Tuesday")
    second = turn(rig, agent)
    assert reads_all_of(first, second) and "Rule" not in second.blocks[-1].text
    assert "Added (system prompt):\nToday is Tuesday.\n" in second.blocks[-1].text


def test_a_large_change_is_let_through(rig):
    agent = Agent(headers=SESSION)
    turn(rig, agent)
    agent.system = [f"Other {line}" for line in RULES]
    assert "instructions-update" not in turn(rig, agent).text and rig.was_unchanged


def test_a_counter_is_folded_in_before_it_piles_up(rig):
    agent, piles = Agent(headers=SESSION), []
    for step in range(40):
        agent.system[0] = f"Step {step}: {text_of(100)}"
        piles.append(turn(rig, agent, "Go on.").text.count("<instructions-update>"))
    assert 5 < max(piles) < 30 and piles.count(0) > 1


def test_amendments_are_folded_in_after_a_compaction_or_an_expiry(rig):
    agent = Agent(headers=SESSION)
    turn(rig, agent)
    for rule, make_it_free in [
        ("Use tabs.", agent.history.clear),
        ("Be brief.", lambda: rig.clock.advance(301)),
    ]:
        agent.system.append(rule)
        assert "instructions-update" in turn(rig, agent).text
        make_it_free()
        record = turn(rig, agent, f"A summary, before: {rule}")
        assert "instructions-update" not in record.text and rule in record.text


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, "claude-sonnet-5-5"), (RESPONSES, "gpt-6.1-sol")])
def test_a_late_tool_is_appended_and_a_removed_one_is_gone(rig, api, model):
    agent = Agent(api, model)
    first = turn(rig, agent)
    agent.tools = {"fetch": "Fetches a page."} | agent.tools
    second = turn(rig, agent)
    assert reads_all_of(first, second) and "Fetches a page." in second.blocks[-1].text
    del agent.tools["write"]
    third = turn(rig, agent)
    assert "Writes." not in third.text and "Fetches a page." in third.blocks[1].text


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, "claude-sonnet-5-5"), (RESPONSES, "gpt-6.1-sol")])
def test_a_late_effort_costs_no_miss(rig, api, model):
    facts = resolve_route(RouteSpec(provider=api.partition("-")[0], model=model, api=api)).facts
    late, agent = api_named(api).late_effort("low", facts), Agent(api, model)
    assert late
    agent.headers, rig.freezes = {"anthropic-beta": late.beta} if late.beta else {}, False
    first, body = turn(rig, agent), agent.ask()
    body[api_named(api).history_field].append(late.item)
    assert reads_all_of(first, rig.send(api, body, agent.headers))


def test_titles_side_requests_and_subagents_keep_their_own_prompts(rig):
    agent = Agent(headers={"user-agent": "opencode/1", "x-opencode-session-id": "one"})
    title = agent.fork(system=["Make a title."], tools={})
    turn(rig, title, "Hello")
    assert rig.was_unchanged
    turn(rig, agent, "Hello")
    agent.system.append("A secret rule.")
    amended = turn(rig, agent)
    child = {"user-agent": "opencode/1", "x-opencode-session-id": "two", "x-parent-session-id": "one"}
    for other in (agent.fork(system=RULES[1:], headers=child), agent.fork(system=RULES[1:], tools={})):
        text = turn(rig, other).text
        assert "secret" not in text and RULES[0] not in text

    summary = turn(rig, agent.fork(), "Now create a detailed summary of the conversation.")
    assert reads_all_of(amended, summary) and reads_all_of(amended, turn(rig, agent))


def test_people_who_begin_alike_never_get_each_others_prompt(rig):
    chats = [Agent(system=[*RULES, f"You serve {name}."], tools={}) for name in ("account 1", "account 2")]
    for step in range(4):
        for number, chat in enumerate(chats, 1):
            chat.system[0] = f"The time is {step}."
            text = turn(rig, chat, "Hello" if step == 0 else f"I am number {number}.").text
            assert f"account {number}" in text and f"account {3 - number}" not in text


def test_a_fork_keeps_its_parents_cache_key_and_amendments(rig):
    parent = Agent(RESPONSES, "gpt-6.1-sol", headers=SESSION, fields={"prompt_cache_key": "one"})
    turn(rig, parent)
    parent.system.append("Use tabs.")
    source = turn(rig, parent)
    fork = parent.fork(headers={"x-session-id": "two"}, fields={"prompt_cache_key": "two"})
    for record in (turn(rig, fork), turn(rig, fork), turn(rig, parent)):
        assert reads_all_of(source, record) and record.body["prompt_cache_key"] == "one"


@pytest.mark.parametrize(
    ("headers", "fields", "why"),
    [
        ({"authorization": "AWS4-HMAC-SHA256 Credential=dummy"}, {}, "signed"),
        ({"Content-Digest": "sha-256=:x:"}, {}, "signed"),
        ({"content-encoding": "gzip"}, {}, "unreadable"),
        ({}, {"previous_response_id": "resp_1"}, "continues"),
        ({}, {"conversation": "conv_1"}, "continues"),
        ({}, {"input": [None, 7], "tools": 3}, None),
    ],
)
def test_what_cannot_be_frozen_goes_out_unchanged(rig, headers, fields, why):
    agent = Agent(RESPONSES, "gpt-6.1-sol", headers=SESSION)
    turn(rig, agent)
    agent.system.append("Use tabs.")
    raw, pairs = orjson.dumps(agent.ask() | fields), [*(SESSION | headers).items()]
    for body in (raw, raw[:-1], b"[]", b""):
        outgoing = rig.stage.begin(UPSTREAM + PATHS[RESPONSES], pairs, body).outgoing
        assert (outgoing.body, outgoing.headers) == (body, pairs)
        assert body is not raw or why is None or outgoing.freezing["untouched"] == why


def test_a_changed_request_keeps_every_number_and_field(rig):
    agent = Agent(headers=SESSION, marks=())
    raw = orjson.dumps(agent.ask())[:-1] + b',"metadata":{"count":123456789012345678901234567890,"x":1.5}}'
    body = rig.stage.begin(UPSTREAM + PATHS[ANTHROPIC], [], raw).outgoing.body
    assert b"cache_control" in body and body.endswith(raw[raw.index(b'"metadata"') :])


def test_a_history_that_is_repeated_in_another_field_stays_there(rig):
    agent = Agent(headers=SESSION, marks=())
    for _ in range(5):
        turn(rig, agent)
    body = {"metadata": {"copy": agent.history[:]}} | agent.ask()
    sent = rig.send(ANTHROPIC, body, SESSION).body
    assert sent["metadata"] == body["metadata"] and sent["messages"][:-1] == body["messages"][:-1]


def test_damaged_or_unwritable_files_stop_no_request(rig):
    agent, folder = Agent(headers=SESSION), rig.home.state_dir / "frozen"
    turn(rig, agent)
    [file] = folder.rglob("*.json")
    file.write_text("{")
    file.parent.rename(folder / "elsewhere")
    file.parent.write_text("Not a folder.")
    first = turn(rig, agent)
    agent.system.append("Use tabs.")
    assert reads_all_of(first, turn(rig, agent))


def test_reasoning_whose_frozen_prompt_is_lost_is_left_out(rig):
    rig.sim.responder = lambda record: Reply(Reasoning(f"Thought {record.number}."), "OK.")
    agent = Agent(headers=SESSION)
    turn(rig, agent)
    agent.system.append("Use tabs.")
    turn(rig, agent)
    for file in (rig.home.state_dir / "frozen").rglob("*.json"):
        file.write_text("{")
    recovered, later = turn(rig, agent), turn(rig, agent)
    assert len(rig.sim.rejections) == 1 and reads_all_of(recovered, later)
    assert [block.kind for block in later.blocks].count("reasoning") == 1


def test_a_refusal_that_is_the_agents_own_leaves_it_frozen(rig):
    agent = Agent(headers=SESSION)
    first = turn(rig, agent)
    agent.system.append("Use tabs.")
    rig.sim.enqueue(*[HttpError(400, "The image is too large.")] * 2)
    assert rig.send(ANTHROPIC, agent.ask(), SESSION).status == 400 and rig.was_unchanged
    assert reads_all_of(first, turn(rig, agent))


def test_one_off_calls_get_no_marker_on_their_question(rig):
    costs = []
    for number in range(4):
        record = turn(rig, Agent(tools={}, marks=()), f"Classify {number}: {text_of(3000)}")
        assert record.usage.uncached >= 3000
        costs.append(record.usage.total_cost)
    assert costs[3] < 0.6 * costs[0] and not (rig.home.state_dir / "frozen").exists()


def test_no_marker_is_added_while_every_pause_outlasts_the_cache(rig):
    agent, written = Agent(marks=()), []
    for pause in (0, 400, 400, 400, 5):
        rig.clock.advance(pause)
        written.append(bool(turn(rig, agent).usage.written))
    assert written == [True, True, False, False, True]


def test_a_stuck_marker_is_moved_within_the_limit_and_keeps_its_ttl(rig):
    agent = Agent(marks=("tools", "every block"), system_blocks=3)
    records = []
    for _ in range(2):
        body = orjson.dumps(agent.ask()).replace(b'"ephemeral"', b'"ephemeral","ttl":"1h"')
        records.append(rig.send(ANTHROPIC, orjson.loads(body)))
        agent.hear(records[-1])
    assert reads_all_of(*records) and list(records[1].prompt.markers.values()) == ["1h"] * 4


async def test_an_unverified_endpoint_gets_no_cache_field_and_the_task_is_told(rig, client):
    write_config(rig.home, "[keep_warm]\nlong_ttl = true\n")
    agent = Agent(marks=())
    for _ in range(3):
        attempt = await rig.observed(ANTHROPIC, agent.ask())
        agent.hear(record := rig.sim.requests[-1])
    [notice] = (await client.get_task(task_id=attempt.task_id)).view.notices
    assert "rollout" in notice and "rollout" in attempt.explanation.remedy.summary
    assert (
        rig.was_unchanged and "anthropic-beta" not in record.headers and rig.outgoing.freezing["isHeldBack"]
    )


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, "claude-sonnet-5-5"), (RESPONSES, "gpt-6.1-sol")])
def test_the_longer_ttl_needs_consent(rig, api, model):
    for consent, survives in (("", False), ("[keep_warm]\nlong_ttl = true\n", True)):
        write_config(rig.home, consent + enabled_routes())
        rig.start_afresh()
        agent = Agent(api, model)
        first = turn(rig, agent)
        rig.clock.advance(3000)
        assert reads_all_of(first, turn(rig, agent)) == survives
