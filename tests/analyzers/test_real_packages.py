"""The analyzers count, in real source distributions, what their programs count when run by hand."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from roundel_analyzers import tools

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

UV = Path(sys.executable).with_name("uv")


def by_hand(folder, *command, **environment):
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "version", "packages", "others", "needs"),
    [
        ("itsdangerous", "2.2.0", ["src/itsdangerous"], ["docs"], ["freezegun"]),
        ("semver", "3.2.2", ["src/semver"], ["docs"], ["pytest-cov"]),
        ("toolz", "1.2.0", ["toolz", "tlz"], [], []),
    ],
)
def test_the_counts_are_those_of_the_programs(tmp_path, root, holding, name, version, packages, others, needs):
    download = ["download", "--quiet", "--no-deps", "--no-binary", name, f"{name}=={version}"]
    by_hand(tmp_path, sys.executable, "-m", "pip", *download)
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path)
    twin = tmp_path / f"{name}-{version}"
    shutil.copytree(twin, root)
    by_hand(root, UV, "venv", "--quiet", "--no-project", "--python", sys.executable)
    python = root / ".venv/bin/python"
    by_hand(
        root,
        UV,
        "pip",
        "install",
        "--quiet",
        "--python",
        python,
        "pytest",
        "coverage",
        *needs,
        shutil.copytree(twin, tmp_path / "built"),
    )

    def ours(*command):
        return by_hand(twin, sys.executable, "-m", *command)

    def theirs(*command):
        return by_hand(twin, python, "-m", *command, PYTHONPATH="src")

    sources = [str(f.relative_to(twin)) for p in packages for f in (twin / p).rglob("*.py") if "tests" not in f.parts]
    severities = Counter(
        each["issue_severity"].lower()
        for each in json.loads(ours("bandit", "-q", "-r", "-f", "json", *sources, *others))["results"]
    )
    expected = {
        "ruff_findings": len(json.loads(ours("ruff", "check", "--no-fix", "--output-format=json", "."))),
        "mypy_errors": ours("mypy", f"--python-executable={python}", "--no-pretty", *sources).count(": error:"),
        **{severity: severities[severity] for severity in ("high", "medium", "low")},
    }
    no_cov = ["--no-cov"] if "pytest-cov" in needs else []
    said = theirs("coverage", "run", "--branch", f"--source={','.join(packages)}", "-m", "pytest", *no_cov)
    outcomes = Counter({word: int(number) for number, word in re.findall(r"(\d+) ([a-z]+)", said.splitlines()[-1])})
    expected |= {key: outcomes[key] for key in ("passed", "failed")}
    expected["skipped"] = outcomes["skipped"] + outcomes["xfailed"]
    theirs("coverage", "combine")
    totals = json.loads(theirs("coverage", "json", "-q", "-o", "-", f"--include={','.join(sources)}"))["totals"]
    expected |= {key: totals[key] for key in ("missing_lines", "missing_branches")}
    expected |= {"statements": totals["num_statements"], "branches": totals["num_branches"]}

    ctx, found = holding({}, timeout_seconds=240), {}
    for analyze in (tools.analyze_quality, tools.analyze_security, tools.analyze_coverage):
        found |= dict(analyze(ctx).metrics)
    print(name, version, found)
    assert {key: found[key] for key in expected} == expected
    assert 0 <= totals["percent_covered"] - found["coverage_percent"] < 0.01 and found["passed"] > 100
