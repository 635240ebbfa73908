"""A route as the store may keep it. Nothing tells a token from a name, so only well-known words stay.

Stored endpoints are compared with these results, so a change to the words needs a migration.
"""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from .hashing import digest

_DIGEST = re.compile(r"~[0-9a-f]{12}")
_HARMLESS = re.compile(
    rf"|{_DIGEST.pattern}|v\d{{1,2}}((alpha|beta)\d?)?|api|beta|openai|anthropic|deployments|inference"
    r"|compatible-mode|backend-api|codex|api-version=[\d-]{1,10}(preview)?"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*|[a-z_]+")


@lru_cache(maxsize=256)
def redacted_url(url: str) -> str:
    """Each other part of the path and the query becomes its digest, so that two endpoints still differ."""
    parts = urlsplit(url)
    path = "/".join(map(_redacted, parts.path.split("/")))
    query = "&".join(map(_redacted, parts.query.split("&")))
    return parts._replace(
        netloc=parts.netloc.rpartition("@")[2], path=path, query=query, fragment=""
    ).geturl()


def is_redacted(url: str | None) -> bool:
    return any(map(_DIGEST.fullmatch, re.split("[/?&]", url or "")))


def variable_name(given: str | None) -> str | None:
    """None for what may be the key itself, pasted in place of its variable's name."""
    return given if given and _VARIABLE.fullmatch(given) else None


def _redacted(part: str) -> str:
    return part if _HARMLESS.fullmatch(part) else f"~{digest(part)[:12]}"
