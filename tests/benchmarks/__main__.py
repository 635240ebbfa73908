"""Every benchmark in one run, or those named. Use a machine that is doing nothing else."""

import argparse
import os
import platform
import subprocess
import sys
import time

BENCHMARKS = ("startup", "commands", "saves", "steps", "gateway", "methods", "history", "cost_report")

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or BENCHMARKS
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {min(unknown)}")

print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
# Without cached bytecode, each start would also time the compiler.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
failed = []
for name in names:
    print(f"\n## {name}", flush=True)
    started = time.monotonic()
    if subprocess.run([sys.executable, "-m", f"{__package__}.{name}"]).returncode:
        failed.append(name)
    print(f"({time.monotonic() - started:.0f} s)")
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
