"""`python -m promptfreeze_protocol.generate [--check]`, in a checkout."""

import argparse
import sys
from pathlib import Path

from . import stale_files


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the files that are made from the method table.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
    check = parser.parse_args().check
    root = Path(__file__).parents[3]
    if not (root / "pyproject.toml").exists():
        parser.error("this needs a checkout, installed with `pip install -e`")
    stale = stale_files(root)
    for path, text in stale.items():
        if not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        print("Stale:" if check else "Wrote", path.relative_to(root))
    if check and stale:
        sys.exit("Run `python -m promptfreeze_protocol.generate`.")


if __name__ == "__main__":
    main()
