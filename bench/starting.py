"""How soon the command answers, and `roundel dev` is ready."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.targets import Target
from tests.support.deployment import clean_environment

ROUNDEL = Path(sys.executable).with_name("roundel")


def starting_up(postgres):
    """`dev` is in a new project, with private servers. Its first start, which makes the database, is left out."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": clean_environment(), "stdout": subprocess.PIPE, "text": True}

        def seconds_until(words, *arguments):
            began = time.perf_counter()
            with subprocess.Popen([ROUNDEL, *arguments], **options) as process:
                assert any(words in line for line in process.stdout)
                took = time.perf_counter() - began
                process.terminate()
            return took

        subprocess.run([ROUNDEL, "init"], check=True, **options)
        helps = [seconds_until("Usage", "--help") for _ in range(15)]
        starts = [seconds_until("Roundel is ready", "dev", "--port", "0") for _ in range(6)]
    return [
        Target("roundel --help", median(helps) * 1000, "ms", at_most=200),
        Target("a second roundel dev, until it is ready", median(starts[1:]), "s", at_most=3),
    ]
