import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import clean_environment


@pytest.mark.long
def test_a_large_refund_needs_two_others_and_is_paid_once_though_roundel_is_killed():
    story = Path(__file__).parents[2] / "examples/refunds/story.py"
    told = subprocess.run([sys.executable, story], env=clean_environment(), capture_output=True, text=True, timeout=170)
    assert told.returncode == 0, told.stdout + told.stderr
    votes = [line.split()[2] for line in told.stdout.splitlines() if " approves: " in line]
    assert votes == ["refused.", "pending", "refused.", "decided"]
    assert ("as the bank confirms" in told.stdout, told.stdout.count("paid 24900 cents")) == (True, 1)
