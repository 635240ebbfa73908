"""The daemon's log. An exception's message or a library's own line may quote a prompt, so neither is kept."""

import logging
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

_OURS = "promptfreeze"
_MAX_BYTES = 5 * 1024 * 1024
_OLD_FILES = 2


class PrivateFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.startswith(_OURS)
        text = record.getMessage() if ours else f"(a message from {record.filename}:{record.lineno})"
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name} {text}"]
        error = record.exc_info[1] if record.exc_info else None
        seen: set[int] = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            lines.append(f"  {type(error).__module__}.{type(error).__qualname__}")
            for frame, line in traceback.walk_tb(error.__traceback__):
                lines.append(f"    {frame.f_code.co_filename}:{line} in {frame.f_code.co_name}")
            error = error.__cause__ or error.__context__
        return "\n".join(lines)


def start(path: Path) -> None:
    handler = RotatingFileHandler(path, maxBytes=_MAX_BYTES, backupCount=_OLD_FILES, encoding="utf-8")
    handler.setFormatter(PrivateFormatter())
    logging.raiseExceptions = False  # A full disk loses log lines, and nothing else.
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    set_level("info")


def set_level(level: str) -> None:
    logging.getLogger(_OURS).setLevel(level.upper())


def report_loop_error(_loop: object, context: dict[str, Any]) -> None:
    logging.getLogger(__name__).error("A background task failed", exc_info=context.get("exception"))
