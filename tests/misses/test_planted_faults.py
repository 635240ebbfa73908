"""One fault in a healthy conversation gets its kind, its place and its price. No fault gets no alarm."""

import os
from collections.abc import Sequence
from random import Random

import pytest
from pytest import approx

from promptfreeze_protocol.models.usage import Attempt

from .conftest import Bench, bills
from .drafts import TARGETS, Target
from .faults import FAULTS, Scene, healthy, result_shortened

# Each seed plants every kind of fault once, in a conversation of its own.
SEEDS = range(int(os.environ.get("PLANTED_FAULT_SEEDS", "1")))
# On gpt-5.5, a shorter history moves every later interval, and so each later bill by chance. This is the
# price of reading one interval less.
INTERVAL_NOISE = 2_048 * (5 - 0.5) / 1e6
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: f"{target.api} {target.model}")


def misses(attempts: Sequence[Attempt]) -> list[int]:
    return [number for number, attempt in enumerate(attempts) if attempt.explanation.lost_tokens]


@each_target
@pytest.mark.parametrize("seed", SEEDS)
async def test_a_planted_fault_is_found(bench: Bench, target: Target, seed: int) -> None:
    wrong = []
    for fault in FAULTS:
        random = Random(f"{seed} {target} {fault.__name__}")
        scene = Scene(random, target, healthy(random, target), random.randint(2, 4))
        if (planted := fault(scene)) is None:
            continue
        bench.start_afresh()
        attempts = await bench.play(target.api, scene.spoiled)
        why = attempts[planted.first].explanation
        since = planted.first if why.deliberate else 0
        true_loss = sum(bills(target.api, scene.spoiled)[since:]) - sum(
            bills(target.api, scene.mended)[since:]
        )
        found = {
            "first": next(iter(misses(attempts)), None),
            "cause": {name: getattr(why.cause, name, None) for name in planted.cause},
            "kinds": {getattr(attempts[each].explanation.cause, "kind", None) for each in misses(attempts)},
            "loss": sum(attempt.explanation.lost_cost or 0 for attempt in attempts),
            "has_remedy": why.remedy is not None,
        }
        is_noisy = target.stores_intervals and fault is result_shortened
        kinds, loss = (
            {planted.cause["kind"]},
            approx(true_loss, rel=0.1, abs=INTERVAL_NOISE * is_noisy),
        )
        expected = {
            "first": planted.first,
            "cause": planted.cause,
            "kinds": kinds,
            "loss": loss,
            "has_remedy": True,
        }
        wrong += [
            f"{fault.__name__} {name}: {found[name]} != {value}"
            for name, value in expected.items()
            if found[name] != value
        ]
    assert not wrong, "\n".join(wrong)


@each_target
@pytest.mark.parametrize("seed", SEEDS)
async def test_the_mended_conversations_raise_no_alarm(bench: Bench, target: Target, seed: int) -> None:
    for fault in FAULTS:
        random = Random(f"{seed} {target} {fault.__name__}")
        scene = Scene(random, target, healthy(random, target), random.randint(2, 4))
        if fault(scene):
            bench.start_afresh()
            attempts = await bench.play(target.api, scene.mended)
            assert not misses(attempts), (fault.__name__, [each.explanation.summary for each in attempts])
    report = await bench.client.get_report()
    tasks = (await bench.client.list_tasks()).tasks
    assert report.avoidable == 0 and all(task.health.status != "warning" for task in tasks)
