"""The one place that a gateway's address leads to, reached as the agent itself would have reached it."""

import os
import ssl
from collections.abc import AsyncIterable, Iterable
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from promptfreeze_protocol.errors import Reason, Refusal

Headers = list[tuple[str, str]]

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
# Each adds authorities for some agent. OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR by itself.
_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE")
_AUTOMATIC_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_HOP_HEADERS = frozenset(
    [
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ]
)
LONGEST_HEADER = 256 * 2**10


def end_to_end(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers as they were spelled and ordered, less those that belong to one connection."""
    headers = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in raw]
    listed = ",".join(value for name, value in headers if name.lower() == "connection")
    dropped = _HOP_HEADERS.union(name.strip().lower() for name in listed.split(","))
    return [(name, value) for name, value in headers if name.lower() not in dropped]


class Upstream:
    def __init__(self, base_url: str) -> None:
        url = _parsed(base_url.strip())
        if url is None:
            raise _unusable("The upstream must be an http or https URL, such as https://example.com/v1.")
        if url.raw_user or url.raw_password or url.raw_query_string or url.raw_fragment:
            raise _unusable("The upstream's URL has credentials or a query, which the gateway never adds.")
        self.origin = str(url.origin())
        self.path = url.raw_path.rstrip("/")
        self.base_url = self.origin + self.path
        self._proxy = _proxy_for(url)
        self._trust = _trust()
        self._session: aiohttp.ClientSession | None = None

    def url_of(self, target: str) -> str:
        """The gateway's address ends in the upstream's path, so a path beside that one passes as well."""
        if self.base_url == ANTHROPIC and target.startswith("/messages"):
            # Vercel's SDK reads the same variable as Anthropic's, but expects the version in it.
            return f"{self.origin}/v1{target}"
        return self.origin + target

    async def send(
        self, method: str, url: str, headers: Headers, body: AsyncIterable[bytes] | bytes | None
    ) -> aiohttp.ClientResponse:
        # The session does not trust the environment, where it would find the passwords in ~/.netrc.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            skip_auto_headers=_AUTOMATIC_HEADERS,
            auto_decompress=False,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )
        return await self._session.request(
            method,
            URL(url, encoded=True),
            headers=headers,
            data=body,
            proxy=self._proxy,
            allow_redirects=False,
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _parsed(text: str) -> URL | None:
    try:
        url = URL(text)
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and url.host and " " not in text else None


def _proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or proxy_bypass(f"{url.raw_host}:{url.port}"):
        return None
    proxy = _parsed(chosen if "://" in chosen else f"http://{chosen}")
    if proxy is None:
        raise _unusable(f"The proxy that is set for {url.scheme} is not an HTTP proxy, the only kind known.")
    return proxy


def _trust() -> ssl.SSLContext | bool:
    files = {name: path for name in _CA_VARIABLES if (path := os.environ.get(name))}
    if not files:
        return True
    context = ssl.create_default_context()
    for name, path in files.items():
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise _unusable(f"The certificates that {name} names cannot be loaded: {error}.") from None
    return context


def _unusable(message: str) -> Refusal:
    return Refusal(Reason.INVALID_ROUTE, message)
