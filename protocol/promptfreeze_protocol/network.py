"""A client's proxy and certificate settings, which belong to its connection."""

from __future__ import annotations

import os

from . import PREFIX

USE_NETWORK = PREFIX + "useNetwork"
OPENSSL_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
# Each adds authorities for some agent.
CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE")
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")


def network_variables() -> dict[str, str]:
    """Those of this process that are set. A name in lower case wins, as with curl."""
    get = os.environ.get
    found = {name: get(name.lower(), get(name, "")) for name in _PROXY_VARIABLES}
    for name in (*OPENSSL_VARIABLES, *CA_VARIABLES):
        # The daemon has another current folder. SSL_CERT_DIR may be a list.
        found[name] = os.pathsep.join(map(os.path.abspath, filter(None, get(name, "").split(os.pathsep))))
    return {name: value for name, value in found.items() if value}


def announcement() -> bytes:
    """What a client sends ahead of `initialize`."""
    if not (variables := network_variables()):
        return b""
    import json

    from .framing import frame

    message = {"jsonrpc": "2.0", "method": USE_NETWORK, "params": {"variables": variables}}
    return frame(json.dumps(message).encode())
