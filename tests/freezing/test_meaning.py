"""An amendment keeps its meaning, and a request in doubt keeps its own prompt."""

import pytest

from .careless import RULES, Agent
from .conftest import Rig
from .test_conversations import SESSION, reads_all_of, turn

LAYOUT = """# Git
## You may
- read the log
## You must not
- push
# Shell
**Never run these:**

- sudo
- on the server:
  - reboot
- shutdown

Be brief.
```sh
# not a heading
```
<forbidden>
deleting
</forbidden>
The end."""


@pytest.mark.parametrize(
    ("after", "new", "place"),
    [
        ("- push", "- rebase", '"# Git" > "## You must not"'),
        ("- shutdown", "- rm -rf", '"# Shell" > "**Never run these:**"'),
        ("  - reboot", "  - halt", '"# Shell" > "**Never run these:**" > "- on the server:"'),
        ("Be brief.", "Be kind.", '"# Shell"'),
        ("deleting", "moving", '"# Shell" > "<forbidden>"'),
        ("The end.", "Really.", '"# Shell"'),
    ],
)
def test_an_added_line_comes_with_what_it_stands_under(rig: Rig, after: str, new: str, place: str) -> None:
    agent = Agent(system=[*RULES, *LAYOUT.split("\n")])
    first = turn(rig, agent)
    agent.system.insert(agent.system.index(after) + 1, new)
    second = turn(rig, agent)
    assert reads_all_of(first, second)
    assert f"Added (system prompt, under {place}):\n{new}\n" in second.blocks[-1].text


def test_a_line_that_moves_to_another_list(rig: Rig) -> None:
    agent = Agent(system=[*RULES, "Allowed:", "- read", "- push", "Forbidden:", "- sudo", "- reboot"])
    turn(rig, agent)
    agent.system.remove("- push")
    agent.system.append("- push")
    told = turn(rig, agent).blocks[-1].text
    assert 'Withdrawn (system prompt, under "Allowed:"):\n- push\n' in told
    assert 'Added (system prompt, under "Forbidden:"):\n- push\n' in told


def serving(name: str, **options: object) -> Agent:
    return Agent(system=[*RULES, f"You serve {name}."]).fork(**options)


def test_asking_again_does_not_join_one_who_began_alike(rig: Rig) -> None:
    ann, bob = serving("Ann"), serving("Bob")
    turn(rig, ann, "Hello")
    turn(rig, ann.fork(), "My first wording.")
    turn(rig, bob, "Hello")
    ann.system[0] = "It is later now."
    assert "Bob" not in turn(rig, ann, "My second wording.").text


@pytest.mark.parametrize(("turns", "has_ids"), [(3, False), (1, True)])
def test_a_conversation_that_began_elsewhere_joins_no_other(rig: Rig, turns: int, has_ids: bool) -> None:
    ann, bob = (serving(name, headers={"x-session-id": name} if has_ids else {}) for name in ("Ann", "Bob"))
    rig.freezes = False
    for _ in range(turns):
        turn(rig, ann, "Hello")
    rig.freezes = True
    turn(rig, bob, "Hello")
    assert "Bob" not in turn(rig, ann).text


def test_another_role_in_one_session_keeps_its_short_prompt(rig: Rig) -> None:
    agent = Agent(system=["You are the planner. Split the work into steps."], headers=SESSION)
    turn(rig, agent)
    agent.system = ["Criticise what was said, harshly."]
    assert "planner" not in turn(rig, agent).text
