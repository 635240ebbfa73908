"""Each planted fault with and without `--freeze`: what is promised, what is saved, and what is said of it."""

from random import Random

import pytest
from pytest import approx

from tests.misses.conftest import bills
from tests.misses.drafts import CLAUDE, GPT, TARGETS, Target
from tests.misses.faults import FAULTS, Scene, healthy
from tests.support import write_config

from .conftest import Rig

ALWAYS_MENDED = (
    "tools_shuffled",
    "value_in_system",
    "system_reworded",
    "note_moves",
    "marker_stuck",
    "markers_missing",
    "wide_turn",
)


@pytest.mark.parametrize(
    ("target", "allows_cache_fields"),
    [*((each, True) for each in TARGETS), (CLAUDE, False), (GPT, False)],
    ids=str,
)
async def test_the_promised_saving_comes_true(rig: Rig, client, target: Target, allows_cache_fields) -> None:
    if not allows_cache_fields:
        write_config(rig.home, "")
    wrong = []
    # On gpt-5.5, a change of size moves every later interval, and so each later bill by chance.
    noise = 2 * 2_048 * 4.5 / 1e6 if target.stores_intervals else 0.004
    for fault in FAULTS:
        random, name = Random(f"{target} {fault.__name__}"), fault.__name__
        scene = Scene(random, target, healthy(random, target), random.randint(2, 4))
        if not (allows_cache_fields or name in ALWAYS_MENDED) or fault(scene) is None:
            continue
        runs = []
        for rig.freezes in (False, True):
            rig.start_afresh()
            runs.append(await rig.play(target.api, scene.spoiled))
        plain, frozen = (sum(attempt.cost or 0 for attempt in run) for run in runs)
        saved, avoidable = plain - frozen, plain - sum(bills(target.api, scene.mended))
        promised = sum(a.explanation.lost_cost or 0 for a in runs[0] if a.explanation.freezing == "mends")
        said = sum(attempt.saved_by_freezing or 0 for attempt in runs[1])
        checks = {
            "costs no more": saved > -noise,
            "keeps the promise": saved >= 0.8 * promised - noise,
            "says what it saved": said == approx(saved, rel=0.2, abs=noise),
            "is offered where it helps": bool(promised) or saved < noise or name == "fork_with_own_session",
            "mends it": saved >= 0.9 * avoidable or not (allows_cache_fields and name in ALWAYS_MENDED),
            "leaves no alarm": name not in ("value_in_system", "system_reworded", "tools_shuffled")
            or not any(a.explanation.lost_tokens for a in runs[1]),
        }
        figures = f"{saved=:.4f} {promised=:.4f} {said=:.4f} {avoidable=:.4f}"
        wrong += [f"{name}: not {check}: {figures}" for check, holds in checks.items() if not holds]
    assert not wrong and not rig.sim.rejections, "\n".join(wrong)
