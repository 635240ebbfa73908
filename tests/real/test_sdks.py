"""The packed TypeScript client in an empty project, beside other SDKs. The steps are in sdk_sessions.py."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from promptfreeze_protocol import VERSION
from tests.support.guides import SCENES

from .third_party import REPOSITORY, npm_modules, python_programs, run_isolated
from .tools import conda_prefix

CLIENT = REPOSITORY / "protocol/typescript"
NPM_PACKAGES = {
    "@anthropic-ai/sdk": "1.25.0",
    "openai": "7.83.0",
    "ai": "7.1.24",
    "@ai-sdk/anthropic": "4.0.129",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A user's folder. It is made before the fixtures hide the home folder, where npm keeps its settings."""
    project = tmp_path_factory.mktemp("sdks") / "project"
    shutil.copytree(Path(__file__).with_name("sdk_programs"), project)
    if not (CLIENT / "node_modules").exists():
        subprocess.run(["npm", "ci"], cwd=CLIENT, check=True)
    subprocess.run(["npm", "pack", "--silent", "--pack-destination", project], cwd=CLIENT, check=True)
    (project / "package.json").write_text("{}")
    install = ["npm", "install", "--ignore-scripts", "--no-audit", f"./promptfreeze-client-{VERSION}.tgz"]
    subprocess.run(install, cwd=project, check=True)
    links = {f"node_modules/{name}": npm_modules(f"{name}@{at}") / name for name, at in NPM_PACKAGES.items()}
    links["node_modules/@types/node"] = CLIENT / "node_modules/@types/node"
    [links["langchain"]] = python_programs("langchain-anthropic==1.9.3").parent.glob("lib/*/site-packages")
    links["node"] = conda_prefix("nodejs=24") / "bin/node"  # The SDKs need 22, and it runs TypeScript itself.
    links["bin/promptfreeze/promptfreeze"] = Path(sys.executable).with_name("promptfreeze")
    for name, target in links.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(target, project / name)
    shutil.copy(project / "node_modules/promptfreeze-client/examples/agent.mts", project)
    return project


def test_the_programs_fit_the_packed_types(project: Path) -> None:
    for scene in SCENES:
        (project / f"{scene}.mts").write_text(scene.program("ts"), encoding="utf-8")
    (project / "common_js.cts").write_text(
        'import { Client } from "promptfreeze-client";\n'
        "// @ts-expect-error A task is named by its id.\n"
        "void Client.connect().then((client) => client.getTask({}));\n"
    )
    options = {"strict": True, "noEmit": True, "module": "nodenext", "skipLibCheck": True, "types": ["node"]}
    (project / "tsconfig.json").write_text(
        json.dumps({"compilerOptions": options, "include": ["*ts", "*.*ts"]})
    )
    done = subprocess.run([CLIENT / "node_modules/.bin/tsc", "-p", project], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.timeout(1500)
def test_the_programs_run(project: Path) -> None:
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={project.with_name('runs')}"]
    program = Path(sys.executable).with_name("promptfreeze")
    result = run_isolated(["-m", "pytest", *options, "tests/real/sdk_sessions.py"], [program])
    assert result.returncode == 0, result.stdout + result.stderr
