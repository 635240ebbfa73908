"""An agent that reads AGENTS.md anew for each request. It sends one at its start, and one for each line."""

import json
import os
import urllib.request
from pathlib import Path

HEADERS = {"x-api-key": "dummy", "anthropic-version": "2023-06-01", "content-type": "application/json"}
TOOL = {"name": "read", "description": "Reads a file. " * 2000, "input_schema": {"type": "object"}}


def main() -> None:
    messages, said = [], "Cap the late fee. " * 1000
    while True:
        messages.append({"role": "user", "content": said})
        body = {
            "model": "claude-sonnet-4-5",
            "max_tokens": 1000,
            "system": Path("AGENTS.md").read_text(),
            "tools": [TOOL],
            "messages": messages,
            "cache_control": {"type": "ephemeral"},
        }
        url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), HEADERS)
        ) as answer:
            messages.append({"role": "assistant", "content": json.load(answer)["content"]})
        print(f"answer{len(messages) // 2}")
        said = input() or "Go on."


if __name__ == "__main__":
    main()
