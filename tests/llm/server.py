"""llama.cpp's server with a small real model. Both are installed into the user's cache on first use."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from roundel_stack import conda_install
from roundel_stack.cache import INSTALL_SECONDS, cache_folder, cached
from roundel_stack.commands import run
from roundel_stack.ports import HOST, free_port
from tests.support.waiting import until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 2048
_HERE = Path(__file__).parent


def config(provider, url, **more):
    """The model's entry in `roundel.yaml`."""
    base_url = url if provider == "anthropic" else f"{url}/v1"
    return {"provider": provider, "base_url": base_url, "model": MODEL, "options": {"temperature": 0}, **more}


def install():
    def program(draft):
        command = [sys.executable, "-P", conda_install.__file__, draft, cache_folder() / "llama.cpp"]
        run([*command, "llama.cpp * cpu*"], failure="Could not install llama.cpp.", timeout=INSTALL_SECONDS)

    def model(draft):
        command = [Path(sys.executable).with_name("uv"), "run", "--python", sys.executable, _HERE / "convert.py"]
        run([*command, MODEL, draft / "model.gguf"], failure=f"Could not convert {MODEL}.", timeout=INSTALL_SECONDS)

    return cached("llama.cpp", program) / "bin/llama-server", cached(Path(MODEL).name, model) / "model.gguf"


@contextmanager
def serving(log):
    (program, model), port = install(), free_port()
    url = f"http://{HOST}:{port}"
    command = [program, "--model", model, "--host", HOST, "--port", port, "--ctx-size", WINDOW, "--parallel", 1]
    # More threads spin against each other on a busy machine, and are then far slower than one.
    command += ["--threads", 1, "--jinja", "--chat-template-file", _HERE / "chat.jinja"]

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health").is_success

    with log.open("w") as output, subprocess.Popen(map(str, command), stdout=output, stderr=output) as process:
        try:
            until(is_ready, 120, "llama-server is ready")
            yield url
        finally:
            process.kill()


if __name__ == "__main__":
    install()
