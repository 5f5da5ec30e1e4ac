import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import clean_environment


@pytest.mark.long
def test_the_disputes_example_passes_its_own_tests(tmp_path):
    example = Path(__file__).parents[2] / "examples/disputes"
    folder = shutil.copytree(example, tmp_path / "disputes", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    command = [sys.executable, "-m", "pytest", "-q"]
    told = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, text=True, timeout=170)
    assert (told.returncode, "10 passed" in told.stdout) == (0, True), told.stdout + told.stderr
