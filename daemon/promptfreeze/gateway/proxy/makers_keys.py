"""Where an upstream is only a guess, a request's key shows whether it was meant for that maker."""

import re

from .upstream import ANTHROPIC, OPENAI, Headers

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_MAKERS = {
    ANTHROPIC: ("ANTHROPIC_BASE_URL", re.compile(r"sk-ant-")),
    # Older keys hold the maker's name in Base64.
    OPENAI: ("OPENAI_BASE_URL", re.compile(r"sk-(proj-|svcacct-|admin-|\S*T3BlbkFJ)")),
}


def why_held_back(maker: str, headers: Headers, *, has_body: bool) -> str | None:
    """None if the request may go to the maker. A prompt with no key may be meant for a local server."""
    variable, form = _MAKERS[maker]
    values = (value for name, value in headers if name.lower() in _KEY_HEADERS)
    keys = [key for value in values if (key := re.sub(r"(?i)^bearer\b", "", value).strip())]
    if all(map(form.match, keys)) and (keys or not has_body):
        return None
    return (
        f"A request was not sent, as its key does not look like one for {maker}. Set {variable} "
        "to the program's base URL, even if it is that one, and run it again."
    )
