"""Starts the real daemon once for each line of input, by forking, so that its imports are paid for once."""

import os
import sys
from importlib import import_module

from promptfreeze.adapters import prices
from promptfreeze.server import process

if __name__ == "__main__":
    for module in ("aiohttp", "promptfreeze.server.daemon"):
        import_module(module)
    prices.load()
    for _ in sys.stdin:
        if not os.fork():
            process.main(*sys.argv[-2:])
        os.wait()
