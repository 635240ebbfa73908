"""Where the self-contained program starts."""

import os
import sys

from promptfreeze.__main__ import main

# PyInstaller's settings are for this process. An agent, or git, must not load our copies of libraries.
for name in [name for name in os.environ if name.startswith("_PYI_")]:
    del os.environ[name]
if sys.platform == "linux":
    if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is None:
        os.environ.pop("LD_LIBRARY_PATH", None)
    else:
        os.environ["LD_LIBRARY_PATH"] = original

main()
