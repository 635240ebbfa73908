"""The small files by which clients find the daemon."""

import os
import sys
import time

_TRIES = 100 if sys.platform == "win32" else 1


def write_whole(path: str, content: bytes) -> None:
    """A reader gets the old content or the new, and never a part."""
    with open(draft := path + ".new", "wb") as file:
        file.write(content)
    for tries_left in reversed(range(_TRIES)):
        try:
            os.replace(draft, path)
            return
        except PermissionError:  # Windows replaces no file that a client is reading.
            if not tries_left:
                raise
            time.sleep(0.01)
