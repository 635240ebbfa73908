"""All that differs from one API to the next. Each API's folder has one subclass, listed in `apis.py`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from promptfreeze.core.routes import Facts, Route
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import ApiFormat, RequestParams
from promptfreeze_protocol.models.parts import Part

from .answers import Answer, AnswerStream
from .apis import PATH_ENDINGS
from .decode.sse import EventSplitter
from .encoding import Encoder
from .raw_request import RawRequest


class LateChange(NamedTuple):
    """A change that costs no miss. Its item follows a user's turn, and stays there in every later request."""

    item: JsonObject
    beta: str | None = None
    """A new beta costs a miss itself, so this one must be sent from the conversation's first request."""


class Api(ABC):
    name: ApiFormat
    maker: str
    """The provider that defined it."""
    encoder: Encoder
    version_path = ""
    """The part of the path that this API's base URLs leave out."""
    system_field = "instructions"
    history_field = "messages"
    text_type = "text"
    """Of a block of the user's or the system's text."""
    takes_cache_control = True
    """Whether Anthropic's kind of marker has a place in it."""

    def url(self, base_url: str) -> str:
        base, mark, query = base_url.partition("?")
        # People add the version to a base URL that should have none.
        path = self.version_path + PATH_ENDINGS[self.name]
        return base.removesuffix(self.version_path) + path + mark + query

    def base_url_of(self, url: str) -> str:
        """Of a URL that an agent sent a request to."""
        return url.partition("?")[0].removesuffix(PATH_ENDINGS[self.name]).removesuffix(self.version_path)

    def headers(self, route: Route, params: RequestParams) -> dict[str, str]:
        return {"content-type": "application/json"}

    def auth_headers(self, route: Route, key: str | None) -> dict[str, str]:
        name = route.facts.key_header
        return {name: f"Bearer {key}" if name == "authorization" else key} if key else {}

    def splitter(self) -> EventSplitter:
        """Cuts a streamed answer into its events."""
        return EventSplitter()

    @abstractmethod
    def stream(self) -> AnswerStream: ...

    @abstractmethod
    def read_answer(self, response: JsonObject) -> Answer:
        """May raise on a response of the wrong shape."""

    @abstractmethod
    def read_replayed(self, items: list[JsonObject]) -> list[Part]:
        """An answer as a later request holds it. May raise on items of the wrong shape."""

    @abstractmethod
    def read_request(self, body: JsonObject, headers: Mapping[str, str]) -> RawRequest:
        """Takes any JSON object. The names of `headers` are in lower case."""

    def ping(self, body: JsonObject) -> JsonObject | None:
        """The same prefix, unstreamed and with no output; None where the API refuses that for this request.

        Only top-level fields change, and `body` is left as it is. The caller checks `facts.can_prewarm`.
        """
        return None

    @abstractmethod
    def late_instruction(self, text: str, facts: Facts) -> JsonObject | None:
        """A system message for the end of a history. None where the text must go in the user's turn."""

    def late_tools(self, tools: Sequence[JsonObject], facts: Facts, *, replaces: bool) -> LateChange | None:
        """Offers tools, given in this API's shape. With `replaces`, some take the place of others."""
        return None

    def late_effort(self, effort: str, facts: Facts) -> LateChange | None:
        """The request's own field keeps its first value. Claude refuses this while thinking is off."""
        return None

    def usable_facts(self, facts: Facts) -> Facts:
        """Withdraws what the model can do, but this API has no field for."""
        return evolve(facts, can_prewarm=False, diagnostics=False, long_ttl_seconds=None)
