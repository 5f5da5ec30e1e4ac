import os

import pytest

from roundel_sandbox import bubblewrap
from tests.support.broken_bubblewrap import put_broken_bubblewrap


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    put_broken_bubblewrap(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(bubblewrap, "_SEARCH", bubblewrap.BubblewrapLookup())


async def test_shell_reads_the_workspace_and_saves_what_it_leaves_in_out(use, root):
    (root / "words.txt").write_text("b\na\n")
    answer = await use("shell", {"command": "sort words.txt | tee $OUT/sorted.txt; echo oops >&2; exit 2"})
    assert answer.result == {"exit_code": 2, "stdout": "a\nb\n", "stderr": "oops\n", "saved": ["sorted.txt"]}
    assert (root / "sorted.txt").read_text() == "a\nb\n"


async def test_python_prints_its_last_expression_and_imports_from_the_workspace(use, root):
    (root / "rates.py").write_text("VAT = 20")
    answer = await use("python_repl", {"code": "import rates\nprint('é')\nrates.VAT + 22"})
    assert answer.result == {"exit_code": 0, "stdout": "é\n42\n"}


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("import os\nopen(os.environ['OUT'] + '/a', 'w')\n1 / 0", "line 3"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(4)", "status 4"),
        ("input()", "EOFError"),
    ],
)
async def test_python_that_fails_is_an_error_that_says_how_and_saves_nothing(use, root, code, told):
    assert told in (await use("python_repl", {"code": code})).error.message
    assert list(root.iterdir()) == []


@pytest.mark.parametrize(
    ("sandbox", "command", "told"),
    [
        ({"timeout_seconds": 0.2}, "sleep 100", "after 0.2 s (sandbox.timeout_seconds)"),
        ({"processes": 6}, "for n in {1..7}; do sleep 100 & done; wait", "over 6 processes"),
        ({}, "yes", "flooding its output"),
        ({}, "echo \0", "null byte"),
    ],
)
async def test_a_command_that_is_stopped_names_the_cause(use, sandbox, command, told):
    assert told in (await use("shell", {"command": command}, configured={"sandbox": sandbox})).error.message


async def test_the_limit_on_memory_is_the_operators(use):
    answer = await use("python_repl", {"code": "len(bytearray(10**8))"}, configured={"sandbox": {"memory_mb": 64}})
    assert "MemoryError" in answer.error.message


@pytest.mark.parametrize(("command", "mark"), [("seq 100000", "[Cut: "), ("head -c 999 /dev/zero", "[Binary data.")])
async def test_long_or_binary_output_is_marked(use, command, mark):
    printed = (await use("shell", {"command": command})).result["stdout"]
    assert (mark in printed, len(printed) < 20_100) == (True, True)


@pytest.mark.parametrize(
    ("tool", "arguments"), [("shell", {"command": ">ran"}), ("python_repl", {"code": "open('ran', 'w')"})]
)
async def test_with_no_sandbox_code_runs_only_if_the_operator_opts_out(use, root, no_sandbox, tool, arguments):
    message = (await use(tool, arguments)).error.message
    assert ("required: false" in message, "No permissions" in message, (root / "ran").exists()) == (True, True, False)
    answer = await use(tool, arguments, configured={"sandbox": {"required": False}})
    assert (answer.result["exit_code"], (root / "ran").exists()) == (0, True)


async def test_opting_out_does_not_turn_off_a_sandbox_that_works(use):
    answer = await use("shell", {"command": ">ran"}, configured={"sandbox": {"required": False}})
    assert "Read-only file system" in answer.result["stderr"]
