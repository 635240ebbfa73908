"""Promises that hold for any sequence of pauses, sizes and mishaps."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from promptfreeze_protocol.home import Home
from tests.support.costs import ROUTES, running_rig

DAILY_CAP = 0.02
STEPS = st.lists(
    st.tuples(
        st.sampled_from([1, 3_000, 30_000]),
        st.sampled_from(["wait", "wait", "jump", "restart"]),
        st.sampled_from([0, 279, 290, 299, 300, 1_700, 3_700]),
    ),
    min_size=2,
    max_size=6,
)


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.sampled_from(sorted(ROUTES)), st.booleans(), st.booleans(), STEPS)
def test_sums_match_the_bill_and_consent_and_caps_hold(
    route: str, pings: bool, long_ttl: bool, steps: list[tuple[int, str, int]]
) -> None:
    async def run(folder: Path) -> None:
        consent = {"pings": pings, "long_ttl": long_ttl, "daily_cap_usd": DAILY_CAP}
        (workspace := folder / "workspace").mkdir()
        async with running_rig(Home.at(folder / "home"), workspace) as rig:
            await rig.configure(**consent)
            task = await rig.open(route)
            for tokens, mishap, seconds in steps:
                why = (await rig.say(task, tokens)).explanation
                # The simulator never drops an entry early, so only the clock can explain a loss.
                assert why.reason in ("cold_start", "hit", "expired")
                assert (why.reason == "expired") == bool(why.lost_tokens) == bool(why.lost_cost)
                if mishap == "restart":
                    await rig.configure(**consent)
                await (rig.jump if mishap == "jump" else rig.wait)(seconds)
            bill = rig.sim.bill
            assert (await rig.current(task)).cost.total == approx(bill.total_cost)
            assert sum(ping.usage.total_cost for ping in rig.pings) <= DAILY_CAP * pings
            assert not any(ping.usage.written for ping in rig.pings)
            assert long_ttl or not bill.written_by_ttl.keys() & {"1h", "12h"}

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder).resolve()))
