"""The way to a provider that a client's environment asks for: its proxy, and whose certificates it trusts."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING

from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.network import CA_VARIABLES, OPENSSL_VARIABLES

if TYPE_CHECKING:
    from ssl import SSLContext

    from yarl import URL

# A self-contained build's OpenSSL looks where the machine that built it kept them.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class Network:
    """Kept in memory only: a proxy's URL may hold a password."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._variables = dict(variables or {})
        self._trust: SSLContext | bool | None = None

    def proxy_for(self, url: "URL") -> "URL | None":
        from urllib import request

        host = f"{url.raw_host}:{url.port}"
        proxies = {
            name.removesuffix("_PROXY").lower(): value
            for name, value in self._variables.items()
            if name.endswith("_PROXY")
        }
        from_system = not proxies and sys.platform in ("win32", "darwin")
        if from_system:
            proxies = request.getproxies()
        if not (chosen := proxies.get(url.scheme) or proxies.get("all")):
            return None
        if request.proxy_bypass(host) if from_system else request.proxy_bypass_environment(host, proxies):  # type: ignore[attr-defined]
            return None
        if proxy := http_url(chosen if "://" in chosen else f"http://{chosen}"):
            return proxy
        message = f"The proxy that is set for {url.scheme} is not an HTTP proxy, the only kind known."
        raise Refusal(Reason.INVALID_ROUTE, message)

    @property
    def has_trust_loaded(self) -> bool:
        return self._trust is not None

    def trust(self) -> "SSLContext | bool":
        """The system's authorities, and those that the variables name. The first call may take 100 ms."""
        if self._trust is None:
            named = [(name, self._variables.get(name)) for name in (*OPENSSL_VARIABLES, *CA_VARIABLES)]
            self._trust = _trusting(*((name, path, _changed_at(path)) for name, path in named if path))
        return self._trust


def http_url(text: str) -> "URL | None":
    from yarl import URL

    try:
        url = URL(text)
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and url.host and " " not in text else None


def is_local_server(url: "URL") -> bool:
    """Plain HTTP on this machine or its network. A proxy could not reach it, and would read the prompt."""
    host = url.host or ""
    try:
        is_near = not ip_address(host).is_global
    except ValueError:
        is_near = "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan"))
    return is_near and url.scheme == "http"


def _changed_at(path: str) -> float | None:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return None


# Clients that agree get the same context, and so share open connections.
@lru_cache(maxsize=16)
def _trusting(*sources: tuple[str, str, float | None]) -> "SSLContext | bool":
    import ssl

    defaults = ssl.get_default_verify_paths()
    bundle = (
        None if defaults.cafile or defaults.capath else next(filter(os.path.isfile, _SYSTEM_BUNDLES), None)
    )
    if not (sources or bundle):
        return True  # aiohttp has loaded these already.
    context = ssl.create_default_context(cafile=bundle)
    for name, path, _ in sources:
        try:
            context.load_verify_locations(*((None, path) if name == "SSL_CERT_DIR" else (path,)))
        except (OSError, ValueError) as error:
            if name not in OPENSSL_VARIABLES:  # OpenSSL itself passes over what it cannot read.
                message = f"The certificates that {name} names cannot be loaded: {error}."
                raise Refusal(Reason.INVALID_ROUTE, message) from None
    return context
