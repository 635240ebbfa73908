"""The one place that a gateway's address leads to, reached as the agent itself would have reached it."""

from collections.abc import AsyncIterable, Iterable

import aiohttp
from yarl import URL

from promptfreeze.adapters.network import Network, http_url
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.network import network_variables

Headers = list[tuple[str, str]]

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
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
        url = http_url(base_url.strip())
        if url is None:
            raise _unusable("The upstream must be an http or https URL, such as https://example.com/v1.")
        if url.raw_user or url.raw_password or url.raw_query_string or url.raw_fragment:
            raise _unusable("The upstream's URL has credentials or a query, which the gateway never adds.")
        self.origin = str(url.origin())
        self.path = url.raw_path.rstrip("/")
        self.base_url = self.origin + self.path
        network = Network(network_variables())
        self._proxy = network.proxy_for(url)
        self._trust = network.trust()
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


def _unusable(message: str) -> Refusal:
    return Refusal(Reason.INVALID_ROUTE, message)
