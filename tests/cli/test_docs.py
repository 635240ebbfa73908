"""The examples, commands and links in the docs work as printed."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from promptfreeze_protocol.models.probes import PlanProbeParams
from tests.support import write_config

from .conftest import succeed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("editor-client/*/README.md"))]
# The routes that a page's examples may take from one another.
EXAMPLE_ROUTES = """
[routes.claude]
provider = "anthropic"
model = "claude-sonnet-5-5"
[routes.reseller]
provider = "openrouter"
model = "anthropic/claude-sonnet-5.5"
"""


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page: str) -> list[list[str]]:
    """The arguments of each `promptfreeze` line in the page's shell blocks."""
    lines = "".join(blocks(ROOT / page, "sh")).splitlines()
    return [shlex.split(line.split("promptfreeze ", 1)[1], comments=True) for line in lines]


async def test_every_config_is_accepted(client, home):
    configs = [
        (ROOT / "examples/config.toml").read_text(),
        *(b for page in PAGES for b in blocks(page, "toml")),
    ]
    assert len(configs) > 5
    for config in configs:
        if config.startswith("[[cases]]"):
            assert PlanProbeParams(route="claude", **tomllib.loads(config)).cases
            continue
        write_config(home, config if "routes" in tomllib.loads(config) else config + EXAMPLE_ROUTES)
        assert (await client.daemon_status()).problems == [], config


def test_the_questions_are_answered(sim, workspace):
    shutil.copytree(ROOT / "examples/workspace/shelf", workspace / "shelf")
    questions = commands("docs/cli.md")
    for arguments in questions:
        sim.enqueue("It is rounded down, after a grace period.")
        assert "a grace period" in succeed(*arguments, input="a diff")
    assert len(sim.requests) == len(questions) > 0


def test_keep_warm_is_switched_on_and_off(sim, home):
    succeed("ask", "Hello")
    consents = []
    for arguments in commands("docs/keep-warm.md"):
        succeed(*arguments, *([] if "pause" in arguments else ["--yes"]))
        saved = tomllib.loads(home.config_path.read_text())["keep_warm"]
        consents.append((saved["pings"], saved.get("long_ttl", False)))
    assert consents == [(True, False), (True, True), (False, False), (False, False)]


def test_every_command_and_option_that_is_named_exists():
    options: dict[str, set[str]] = {}
    for page in PAGES:
        named = re.findall(r"(?:`|\$ )promptfreeze ([a-z-]+)([^`\n]*)", page.read_text(encoding="utf-8"))
        for command, rest in named:
            options.setdefault(command, set()).update(re.findall(r"--[a-z-]+", rest.split(" -- ")[0]))
    assert len(options) > 10
    for command in options.keys() - {"daemon", "tasks"}:
        usage = succeed(command, "--help")
        assert all(option in usage for option in options[command]), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}, anchor
