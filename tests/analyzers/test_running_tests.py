import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel import ToolError
from roundel_analyzers import tools
from roundel_tools.builtin.search import grep
from tests.analyzers.repositories import FAULTY, TINY, places, snapshot, write
from tests.support.waiting import until

HANGING = TINY | {"test_wait.py": "import time\n\ndef test_waits():\n    time.sleep(600)\n"}
SMALL = "from shop.prices import discount\n\ndef test_small():\n    assert discount(5) == 5\n"


@pytest.mark.long
def test_no_tests_is_a_finding_and_no_pass(holding):
    report = tools.analyze_coverage(holding({"tiny.py": "x = 1"}))
    assert (places(report, "no-tests"), report.metrics.coverage_percent, report.metrics.passed_percent) == (
        ["."], None, None
    )  # fmt: skip


@pytest.mark.long
def test_a_test_that_hangs_is_stopped_and_named(holding):
    report = tools.analyze_coverage(holding(HANGING, timeout_seconds=12))
    assert (places(report, "tests-unfinished"), report.metrics.passed) == (["test_wait.py:3"], 1)
    assert (report.metrics.coverage_percent, report.metrics.passed_percent) == (None, None)
    assert "sandbox.timeout_seconds" in report.summary


def test_tests_whose_time_is_up_do_not_pass(holding):
    report = tools.validate_tests(holding(HANGING, timeout_seconds=0.5))
    assert (len(places(report, "tests-unfinished")), report.metrics.passed_percent) == (1, None)


def test_a_cancelled_call_ends_its_tests(holding):
    def running():
        return "./test_wait.py::test_waits" in subprocess.check_output(["ps", "-eww", "-o", "args="], text=True)

    ctx = holding(HANGING)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(tools.validate_tests, ctx, tests=("test_wait.py::test_waits",), keep_going=True)
        until(running)
        ctx.cancelled = True
        with pytest.raises(ToolError, match="cancelled"):
            call.result(30)
    assert not running()


def test_given_tests_run_on_a_copy_without_secrets_and_each_failure_is_at_its_line(holding, root):
    new = """import os, pytest
def test_writes(): open("tiny.py", "w").close()
def test_sees_no_secret(): assert not os.path.exists(".env") and not os.path.exists("link")
def test_fails(): assert 1 == 2
def test_lacks(nothing): ...
def test_skips(): pytest.skip()
"""
    ctx = holding(HANGING | {".env": "KEY=1", "pytest.ini": "[pytest]\naddopts = --cov tiny --cov-report=xml -n 2"})
    (root / "link").symlink_to(".env")
    before = snapshot(root)
    report = tools.validate_tests(ctx, files={"test_new.py": new, "test_bad.py": "import absent"})
    assert dict(report.metrics) == {"passed_percent": 40, "passed": 2, "failed": 1, "errors": 2, "skipped": 1}
    assert (places(report, "test-failed"), places(report, "test-error")) == (
        ["test_new.py:4"], ["test_bad.py", "test_new.py:5"]
    )  # fmt: skip
    assert ".venv" in report.findings[0].message and snapshot(root) == before


DENY_PRIVATE = [{"tool": "read_file", "action": "deny", "when": {"arguments.path": {"$regex": "^app/.*private"}}}]


def test_files_that_a_rule_denies_read_file_are_hidden_from_tests_and_from_grep(holding, root):
    denied = {f"app/private/{nth}.csv": "a customer" for nth in range(3)} | {"app/data/private.txt": "a customer"}
    ctx = holding(denied | {"app/tiny.py": "x = 1", "app/data/open.txt": "no customer"}, DENY_PRIVATE)
    new = f"""import pytest
@pytest.mark.parametrize("place", [".", {str(root / "app")!r}])
def test_reads(place):
    assert open(f"{{place}}/data/open.txt").read() == "no customer"
    for name in ("private/1.csv", "data/private.txt"):
        pytest.raises(OSError, open, f"{{place}}/{{name}}")
"""
    report = tools.validate_tests(ctx, "app", files={"test_new.py": new})
    assert (report.metrics.passed, report.findings) == (2, ())
    assert grep(ctx, "customer") == "app/data/open.txt:1:no customer"
    with pytest.raises(ToolError, match=r"A rule in roundel\.yaml denies reading"):
        grep(ctx, "customer", "app/private/1.csv")


def test_source_that_a_rule_denies_read_file_makes_the_measurement_incomplete(holding):
    ctx = holding({"app/tiny.py": '"""Tiny."""', "app/private.py": "def secret_name(): ..."}, DENY_PRIVATE)
    report = tools.analyze_documentation(ctx, "app")
    assert [(each.file, each.rule) for each in report.findings] == [("private.py", "unreadable")]
    assert report.metrics.documented_percent is None


@pytest.mark.parametrize("name", ["../test_a.py", "/tmp/test_a.py", ""])
def test_a_test_outside_the_repository_is_refused(holding, name):
    for arguments in ({"tests": (name,)}, {"files": {name: ""}}):
        with pytest.raises(ToolError, match="not inside the repository"):
            tools.validate_tests(holding(TINY), **arguments)


@pytest.mark.long
@pytest.mark.parametrize("ending", ["os._exit(0)", "pytest.exit('Enough.', 0)"])
def test_tests_that_end_pytest_early_do_not_pass(holding, ending):
    ctx = holding(TINY | {"test_z.py": f"import os, pytest\ndef test_leaves(): {ending}\ndef test_fails(): assert 0"})
    with pytest.raises(ToolError, match="test_leaves"):
        tools.analyze_coverage(ctx)


@pytest.mark.long
def test_a_repositorys_own_environment_gives_its_dependencies_and_needs_no_pytest(holding, root):
    test = "import importlib.util, tiny\ndef test_x(): assert tiny.X and not importlib.util.find_spec('fastapi')"
    ctx = holding({"tiny.py": "from dependency import X\n", "test_tiny.py": test})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    write(next(root.glob(".venv/lib/*/site-packages")), {"dependency/__init__.py": "X = 1", "dependency/py.typed": ""})
    metrics = tools.analyze_coverage(ctx).metrics
    assert (metrics.passed_percent, metrics.coverage_percent) == (100, 100)
    assert tools.analyze_quality(ctx).metrics.mypy_errors == 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "content", "why"),
    [
        ("tests/test_new.py", SMALL.replace("== 5", "== 6"), "do not pass.*assert 5 == 6"),
        ("tests/test_new.py", "def test_nothing(): ...", "do not raise coverage"),
        ("tests/test_new.py", "from shop.prices import discount\ndiscount(5)", "ran none"),
        ("tests/test_new.py", SMALL + "    import shop.orders; shop.orders.stock = None", "make others fail"),
        ("tests/test_prices.py", SMALL, "there already"),
        ("conftest.py", SMALL, "not named test_"),
    ],
)
def test_new_tests_are_kept_only_if_they_pass_and_raise_coverage(holding, file, content, why):
    with pytest.raises(ToolError, match=why):
        tools.try_new_tests(holding(FAULTY), file, content)
