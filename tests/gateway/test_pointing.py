"""What `run` changes about each agent's command. Nothing is started or contacted here."""

import os
import sys
from pathlib import Path

import orjson
import pytest

from promptfreeze.gateway.launch.agents import Launch, point
from promptfreeze.gateway.proxy.upstream import Upstream

MINE = "https://reseller.example/v1"


def via(upstream: str) -> str:
    return f"gateway to {upstream}"


KEY_LOGIN = '{"loggedIn": true, "authMethod": "api_key"}'
NO_POLICY = "Managed settings (remote): none configured for this organization"


@pytest.fixture
def claude(tmp_path, monkeypatch):
    """Puts a stand-in first on the path, with these answers."""

    def install(auth: str = KEY_LOGIN, doctor: str = NO_POLICY) -> None:
        path.write_text(program({"auth": auth, "doctor": doctor}))
        path.chmod(0o700)

    (path := tmp_path / "bin" / "claude").parent.mkdir()
    monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)
    install()
    return install


@pytest.fixture
def pointed(workspace, claude):
    async def pointed(command: str, files: dict[str, str] | None = None, **environment: str) -> Launch:
        for name, text in (files or {}).items():
            path = workspace / Path(name).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o700)

        async def open_gateway(url: str) -> str:
            return via(Upstream(url).base_url)

        words = [word.replace("./", f"{workspace}/") for word in command.split()]
        launch = Launch(words, environment, workspace, open_gateway)
        await point(launch)
        return launch

    return pointed


def program(answers: dict[str, str]) -> str:
    return f"#!{sys.executable}\nimport sys\nprint({answers!r}[sys.argv[1]])"


async def test_claude_code_keeps_tool_search_only_where_it_had_it(pointed):
    direct = (await pointed("claude")).environment
    assert direct["ANTHROPIC_BASE_URL"] == via("https://api.anthropic.com")
    assert direct["ENABLE_TOOL_SEARCH"] == "true"
    assert (await pointed("claude", ENABLE_TOOL_SEARCH="false")).environment["ENABLE_TOOL_SEARCH"] == "false"
    assert (await pointed("claude", ANTHROPIC_BASE_URL=MINE)).environment == {"ANTHROPIC_BASE_URL": via(MINE)}


async def test_claude_codes_own_settings_are_chained_and_a_projects_are_not(pointed):
    settings = f'\ufeff{{"env": {{"ANTHROPIC_BASE_URL": "{MINE}"}}}}'
    launch = await pointed("claude -p hi", {"~/.claude/settings.json": settings})
    assert orjson.loads(launch.option("--settings")) == {"env": {"ANTHROPIC_BASE_URL": via(MINE)}}
    launch = await pointed("claude", {".claude/settings.json": settings})
    assert (launch.command, launch.environment) == (["claude"], {}) and "settings.json" in launch.notes[0]


async def test_codex_follows_its_config_profile_and_overrides(pointed):
    files = {
        "~/.codex/config.toml": f'model_provider = "x"\n[model_providers.x]\nbase_url = "{MINE}"',
        "~/.codex/work.config.toml": 'model_provider = "openai"\nopenai_base_url = "https://work.example"',
    }
    ours = ["-c", f'model_providers.x.base_url="{via(MINE)}"']
    assert (await pointed("codex exec hi", files)).command == ["codex", *ours, "exec", "hi"]
    assert (await pointed("codex exec -c a=b hi")).command == ["codex", "exec", "-c", "a=b", *ours, "hi"]
    assert (await pointed("codex -p work --no-daemon")).option(
        "-c"
    ) == f'openai_base_url="{via("https://work.example")}"'
    assert (await pointed("codex -p work --config=model_provider=x")).option("-c") == ours[1]


@pytest.mark.parametrize(
    ("status", "upstream"),
    [
        ("Logged in using an API key", "https://api.openai.com/v1"),
        ("API key configured - ***", "https://api.openai.com/v1"),
        ("Logged in using ChatGPT", "https://chatgpt.com/backend-api/codex"),
        ("Not logged in", None),
    ],
)
async def test_codexs_built_in_endpoint_depends_on_its_login(pointed, status, upstream):
    launch = await pointed("./codex --no-daemon", {"codex": program({"login": status})})
    assert launch.option("-c") == (upstream and f'openai_base_url="{via(upstream)}"')
    assert bool(launch.notes) == (upstream is None)


async def test_opencode_gets_only_the_providers_that_it_has(pointed):
    providers = {
        "mine": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": MINE}},
        "signed": {"npm": "@ai-sdk/amazon-bedrock", "options": {"baseURL": MINE}},
    }
    answers = {"debug": orjson.dumps({"provider": providers}).decode(), "models": "anthropic/a\nother/b"}
    launch = await pointed(
        "./opencode", {"opencode": program(answers)}, OPENCODE_CONFIG_CONTENT='{"theme":"t"}'
    )
    assert orjson.loads(launch.environment["OPENCODE_CONFIG_CONTENT"]) == {
        "theme": "t",
        "provider": {
            "anthropic": {"options": {"baseURL": via("https://api.anthropic.com/v1")}},
            "mine": {"options": {"baseURL": via(MINE)}},
        },
    }


async def test_aider_chains_to_its_config(pointed):
    launch = await pointed(
        "aider -- a.py", {".aider.conf.yml": f"openai-api-base: {MINE}"}, ANTHROPIC_BASE_URL=MINE
    )
    assert launch.command == ["aider", f"--openai-api-base={via(MINE)}", "--", "a.py"]
    assert launch.environment == {"ANTHROPIC_BASE_URL": via(MINE)}


@pytest.mark.parametrize("command", ["aider", "my-agent"])
async def test_a_base_url_in_dotenv_is_never_overridden(pointed, command):
    launch = await pointed(command, {".env": f"# OPENAI_BASE_URL=off\nexport ANTHROPIC_BASE_URL = {MINE}\n"})
    assert set(launch.environment) == {"OPENAI_BASE_URL", "OPENAI_API_BASE"} and ".env" in launch.notes[0]


async def test_an_unusable_endpoint_is_left_alone(pointed):
    launch = await pointed("claude", ANTHROPIC_BASE_URL="https://me:secret@reseller.example")
    assert launch.environment == {"ANTHROPIC_BASE_URL": "https://me:secret@reseller.example"}
    assert "credentials" in launch.notes[0] and "secret" not in launch.notes[0]


@pytest.mark.parametrize(
    ("command", "files", "environment"),
    [
        ("claude", {}, {"NODE_TLS_REJECT_UNAUTHORIZED": "0"}),
        ("claude", {"~/.claude/settings.json": '{"env": {"NODE_TLS_REJECT_UNAUTHORIZED": "0"}}'}, {}),
        ("my-agent", {}, {"SSL_VERIFY": "False"}),
        ("aider --no-verify-ssl", {}, {}),
        ("aider", {".aider.conf.yml": "verify-ssl: false"}, {}),
    ],
)
async def test_an_agent_that_checks_no_certificates_is_left_alone(pointed, command, files, environment):
    launch = await pointed(command, files, **environment)
    assert (launch.environment, launch.is_pointed, len(launch.notes)) == (environment, False, 1)


async def test_the_agent_reaches_the_gateway_past_its_proxy(pointed):
    variables = (
        await pointed("claude", HTTPS_PROXY="http://proxy.example", NO_PROXY="a.example")
    ).environment
    assert variables["NO_PROXY"] == variables["no_proxy"] == "a.example,127.0.0.1"


async def test_an_agent_is_known_behind_a_package_runner(pointed):
    launch = await pointed("npx -y @openai/codex@1.2 exec hi", CODEX_API_KEY="dummy")
    assert launch.runner == ["npx", "-y"] and launch.command[:2] == ["@openai/codex@1.2", "-c"]
    assert (await pointed("python codex.py")).command == ["python", "codex.py"]


async def test_an_unknown_program_keeps_its_savings_and_its_sdks_paths(pointed):
    assert (await pointed("my-script")).environment["ENABLE_TOOL_SEARCH"] == "true"
    assert "ENABLE_TOOL_SEARCH" not in (await pointed("my-script", ANTHROPIC_BASE_URL=MINE)).environment
    upstream = Upstream("https://api.anthropic.com")
    assert upstream.url_of("/messages?a") == upstream.url_of("/v1/messages?a")


def opencode_with(config: object) -> dict[str, str]:
    return {"opencode": program({"debug": orjson.dumps(config).decode(), "models": "openai/a"})}


@pytest.mark.parametrize(
    ("command", "files", "named"),
    [
        ("codex exec", {"~/.codex/config.toml": "model_provider = 3"}, "model_provider"),
        ("claude", {"~/.claude/settings.json": '{"env": [1]}'}, "`env` in"),
        ("claude", {"~/.claude/settings.json": "[]"}, "settings.json"),
        ("aider", {".aider.conf.yml": "- a"}, ".aider.conf.yml"),
        ("./opencode", opencode_with({"provider": ["a"]}), "`provider`"),
        ("./opencode", opencode_with({"provider": {"openai": {"options": 1}}}), "`options`"),
        ("./opencode", opencode_with({"provider": {"openai": {"models": {"a": 1}}}}), "models"),
        ("./opencode", opencode_with({"provider": {"openai": {"api": 1}}}), "base URL"),
    ],
)
async def test_a_setting_of_a_wrong_shape_is_named(pointed, command, files, named):
    launch = await pointed(command, files)
    assert not launch.is_pointed and named in launch.notes[0]


async def test_a_fault_of_ours_is_not_blamed_on_the_settings(workspace):
    with pytest.raises(TypeError):
        await point(Launch(["my-agent"], {}, workspace, open_gateway=None))


POLICY = {"~/.claude/remote-settings.json": '{"permissions": {"deny": ["Bash"]}}'}
LIMITS = {"~/.claude/policy-limits.json": '{"restrictions": {"allow_web_fetch": {"allowed": false}}}'}
OWN_URL = {"~/.claude/settings.json": f'{{"env": {{"ANTHROPIC_BASE_URL": "{MINE}"}}}}'}
SUPERVISOR = {"~/.claude/daemon/roster.json": f'{{"supervisorPid": {os.getpid()}}}'}
NO_AUTO_START = {"~/.codex/config.toml": f'openai_base_url = "{MINE}"\nfeatures.daemon_auto_start = false'}
CODEX_SERVER = {"~/.codex/app-server-control/app-server-control.sock": ""}


@pytest.mark.parametrize(
    ("command", "files", "environment", "cause"),
    [
        ("claude -p hi", POLICY, {}, "sets a policy"),
        ("claude", POLICY, {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}, "sets a policy"),
        ("claude", LIMITS, {}, "sets a policy"),
        ("claude", {"~/.claude/policy-limits.json": '{"compliance_taints": ["hipaa"]}'}, {}, "a policy"),
        ("claude --bg hi", {}, {}, "outlives"),
        ("claude agents", {}, {}, "outlives"),
        ("claude --remote-control=mine", {}, {}, "direct connection"),
        ("claude", {}, {"CLAUDE_CODE_USE_VERTEX": "1"}, "cloud provider"),
        ("claude", OWN_URL, {}, "/background"),
        ("claude", SUPERVISOR, {"ANTHROPIC_BASE_URL": MINE}, "/background"),
        ("codex", {}, {}, "--no-daemon"),
        ("codex resume", NO_AUTO_START | CODEX_SERVER, {}, "shared background server"),
        ("codex -c a=b remote-control start", {}, {}, "outlives"),
    ],
)
async def test_no_policy_or_feature_is_taken_from_an_agent(pointed, command, files, environment, cause):
    launch = await pointed(command, files, **environment)
    assert (launch.command, launch.environment) == (command.split(), environment)
    assert cause in launch.notes[0] and "`promptfreeze import`" in launch.notes[0]


@pytest.mark.parametrize(
    ("command", "files", "environment"),
    [
        ("claude", POLICY, {"ANTHROPIC_BASE_URL": MINE}),
        ("claude", {"~/.claude/remote-settings.json": "{}"} | SUPERVISOR, {}),
        ("claude", OWN_URL, {"CLAUDE_CODE_DISABLE_AGENT_VIEW": "1"}),
        ("claude -p -- --bg", {}, {"CLAUDE_CODE_USE_VERTEX": "0"}),
        ("codex", NO_AUTO_START, {}),
    ],
)
async def test_an_agent_with_nothing_to_lose_is_observed(pointed, command, files, environment):
    launch = await pointed(command, files, **environment)
    assert launch.is_pointed and not launch.notes


def login(plan: str) -> str:
    return f'{{"loggedIn": true, "authMethod": "claude.ai", "subscriptionType": "{plan}"}}'


@pytest.mark.parametrize(
    ("command", "auth", "doctor", "cause"),
    [
        ("claude", KEY_LOGIN, "Managed settings (remote): loaded", "sets a policy"),
        ("claude -p hi", login("team"), "Managed settings (remote): loaded", "sets a policy"),
        ("claude", KEY_LOGIN, "", "could not tell"),
        ("claude", '{"loggedIn": false}', "", "not logged in"),
        ("claude", login("max"), "", "Remote Control"),
        ("claude -p hi", login("max"), "", None),
    ],
)
async def test_claude_code_is_asked_about_its_account(pointed, claude, command, auth, doctor, cause):
    claude(auth, doctor)
    launch = await pointed(command)
    assert launch.is_pointed if cause is None else cause in launch.notes[0] and not launch.environment


async def test_a_program_that_may_start_claude_code_keeps_its_policy(pointed):
    launch = await pointed("my-script", POLICY)
    assert set(launch.environment) == {"OPENAI_BASE_URL", "OPENAI_API_BASE"} and "policy" in launch.notes[0]
