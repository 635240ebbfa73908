"""A real model with a real prefix cache: llama.cpp's server running SmolLM2-135M.

It serves all three APIs from one cache, matched token by token, so a miss still reads the template's first
few tokens. Keep prompts near 1,000 tokens: a cold one takes seconds. The model calls a tool only when the
history holds an example of a call.
"""

import http.client
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from .tools import TOOLS, conda_prefix

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "smollm2"
TEMPLATE = Path(__file__).with_name("chatml_tools.jinja")
START_SECONDS = 300


def model_file() -> Path:
    target = TOOLS / f"{MODEL}-q8.gguf"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            from huggingface_hub import hf_hub_download

            from .to_gguf import SOURCE_FILES, convert

            with tempfile.TemporaryDirectory(dir=TOOLS) as folder:
                for name in SOURCE_FILES:
                    hf_hub_download(REPOSITORY, name, local_dir=folder)
                converted = Path(folder, target.name)
                convert(Path(folder), converted)
                converted.replace(target)
    return target


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _is_ready(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=START_SECONDS)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextmanager
def llama_server(*extra_args: str, context: int = 8192, slots: int = 1) -> Iterator[str]:
    """Yields the base URL, without `/v1`. With `"--cache-ram", "0"`, a displaced prompt is lost."""
    program, model, port = conda_prefix("llama.cpp") / "bin" / "llama-server", model_file(), _free_port()
    command = [
        *(program, "--offline", "--host", "127.0.0.1", "--port", port, "--threads", 2),
        *("--model", model, "--alias", MODEL, "--chat-template-file", TEMPLATE, "--temp", 0),
        *("--ctx-size", context * slots, "--parallel", slots, *extra_args),
    ]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()[-4000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
