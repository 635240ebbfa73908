"""A gateway in front of another would record every request twice, and one in front of itself would loop."""

from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

from yarl import URL

from .proxy.forwarder import OWN_NAMES

_COMMANDS = {("promptfreeze", "run"), ("promptfreeze", "gateway")}


def is_gateway(origin: str) -> bool:
    """Told from the user's processes, so that the upstream gets no request that the agent did not send."""
    url = URL(origin)
    if url.host not in OWN_NAMES:
        return False
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _COMMANDS.intersection((PurePath(a).stem, b) for a, b in pairwise(process.cmdline())):
                sockets = process.net_connections("tcp4")
                if any(each.status == "LISTEN" and each.laddr[1:] == (url.port,) for each in sockets):
                    return True
    return False
