"""Runs the simulator by hand, on the real clock, printing a line for each request."""

import argparse
import contextlib
import itertools
import time

from . import Simulator

parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
parser.add_argument("--port", type=int, default=0)

with Simulator(port=parser.parse_args().port, clock=time.time) as sim, contextlib.suppress(KeyboardInterrupt):
    print(sim.url, flush=True)
    for count in itertools.count(1):
        print(sim.arrived(count).wait(timeout=None), flush=True)
