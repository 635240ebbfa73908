"""Makes the JSON Schema, the TypeScript types and the method reference from the method table."""

from pathlib import Path

import orjson

from .reference import render_reference
from .schema import build_schema
from .typescript import render_typescript


def generated_files() -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    schema = build_schema()
    return {
        "protocol/schema.json": orjson.dumps(schema, option=orjson.OPT_INDENT_2).decode() + "\n",
        "docs/protocol-reference.md": render_reference(schema),
        "protocol/typescript/src/protocol.generated.ts": render_typescript(schema),
    }


def stale_files(root: Path) -> dict[Path, str]:
    files = {root / name: text for name, text in generated_files().items()}
    return {
        path: text for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text
    }
