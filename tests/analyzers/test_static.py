import os

import pytest

import roundel_sandbox
from roundel import ToolError
from roundel_analyzers import sandbox, tools
from tests.analyzers.repositories import TINY, places, snapshot

GATED = {
    tools.analyze_architecture: "cycles",
    tools.analyze_performance: "max_complexity",
    tools.analyze_quality: "score",
    tools.analyze_documentation: "documented_percent",
    tools.analyze_security: "high",
    tools.analyze_coverage: "coverage_percent",
}
each_analyzer = pytest.mark.parametrize("analyze", GATED, ids=lambda each: each.spec.name)


@pytest.mark.parametrize(
    ("files", "path", "why"),
    [
        ({}, ".", "is empty"),
        ({"main.c": "", "env/pyvenv.cfg": "", "env/lib.py": ""}, ".", "has no Python files"),
        (TINY, "tiny.py", "no folder"),
        (TINY, "..", "outside"),
        ({"tests/test_a.py": ""}, ".", "only Python here is tests"),
    ],
)
def test_a_folder_that_cannot_be_analyzed_fails_every_analyzer(holding, files, path, why):
    for analyze in GATED:
        with pytest.raises(ToolError, match=why):
            analyze(holding(files), path)
        report = analyze(holding(files), path, keep_going=True).model_dump()
        assert (report["metrics"], why in report["summary"]) == ({}, True)


@each_analyzer
@pytest.mark.long
def test_a_file_that_python_cannot_read_is_a_finding_and_leaves_the_gate_no_number(holding, analyze):
    bad = {"broken.py": "x = 1\ndef f(:\n", "wide.py": "x = 1\n".encode("utf-16"), "old.py": b"\n\nx = '\xe9'\n"}
    report = analyze(holding(TINY | bad))
    assert places(report, "unreadable") == ["broken.py:2", "old.py:3", "wide.py:1"]
    assert getattr(report.metrics, GATED[analyze]) is None
    assert "3 files could not be read" in report.summary


def test_files_are_read_as_python_reads_them(holding):
    ctx = holding({"a.py": b"\xef\xbb\xbf\r\nimport b\r\n", "b.py": b"# coding: latin-1\nimport a  # \xe9\n"})
    assert places(tools.analyze_architecture(ctx), "import-cycle") == ["a.py:2", "b.py:2"]
    by_ruff = tools.analyze_performance(ctx)
    assert (places(by_ruff, "E902"), by_ruff.metrics.max_complexity) == (["b.py:1"], None)


def test_odd_names_of_files_stay_names(holding):
    names = ["--help.py", "a b/CVS.py", "new\nline.py", os.fsdecode(b"caf\xe9.py"), "json.py", "bandit.py"]
    ctx = holding(dict.fromkeys(names, "import os\nos.system(input())\n"))
    report = tools.analyze_security(ctx)
    assert report.metrics.high == len(names)
    assert "--help.py:2" in places(report, "B605") and report.model_dump_json()


@pytest.mark.parametrize(
    ("files", "cycles"),
    [
        ({f"m{n}.py": f"import m{(n + 1) % 40}" for n in range(40)}, 1),
        ({"app/a.py": "from app import b", "app/b.py": "from app.a import x"}, 1),
        ({"p/__init__.py": "", "p/a.py": "from .q.b import x", "p/q/b.py": "from .. import a"}, 1),
        ({"a/__init__.py": "import b", "a/s.py": "", "b.py": "import a.s"}, 1),
        ({"lib/p/__init__.py": "import q", "lib/q/__init__.py": "import p"}, 1),
        ({"p/__init__.py": "from . import a", "p/a.py": "from . import b", "p/b.py": ""}, 0),
        ({"p/__init__.py": "", "p/json.py": "from p import a", "p/a.py": "import json"}, 0),
        ({"a.py": "import b", "b.py": "def f():\n import a\nif typing.TYPE_CHECKING:\n import a"}, 0),
        ({f"m{n}.py": "\n".join(f"import m{k}" for k in range(30)) for n in range(30)}, 100),
    ],
)
def test_cycles_are_those_that_python_would_meet(holding, files, cycles):
    assert tools.analyze_architecture(holding(files)).metrics.cycles == cycles


def test_a_package_can_be_analyzed_by_its_own_folder(holding):
    ctx = holding(
        {"p/__init__.py": "", "p/a.py": "import p.b, json", "p/b.py": "from p import a", "p/json.py": "import p.a"}
    )
    assert places(tools.analyze_architecture(ctx, "p"), "import-cycle") == ["a.py:1", "b.py:1"]


def test_coupling_and_depth(holding):
    found = tools.analyze_architecture(holding({"a.py": "import b, c", "b.py": "import c, os", "c.py": "", "d.py": ""}))
    assert dict(found.metrics) == {
        "cycles": 0,
        "modules": 4,
        "imports": 3,
        "max_fan_in": 2,
        "max_fan_out": 2,
        "depth": 2,
    }


def test_performance_finds_complex_long_and_slow_functions_and_says_that_it_is_static(holding):
    source = "import time\nasync def slow():\n    time.sleep(1)\ndef knotty(x):  # noqa\n" + "    if x: x -= 1\n" * 10
    report = tools.analyze_performance(holding({"a.py": f"{source}def long():\n" + "    print()\n" * 60}))
    assert [places(report, rule) for rule in ("ASYNC251", "complexity", "long-function")] == [
        ["a.py:3"], ["a.py:4"], ["a.py:15"]
    ]  # fmt: skip
    assert (report.metrics.max_complexity, "static" in report.summary) == (11, True)


def test_only_what_is_public_needs_a_docstring_and_findings_are_bounded(holding):
    source = '"""A."""\nclass A:\n def _b(s): ...\n @overload\n def c(s): ...\n def c(s):\n  def d(): ...\n'
    report = tools.analyze_documentation(holding({"a.py": source}))
    assert (places(report, "undocumented"), report.metrics.documented_percent) == (["a.py:2", "a.py:6"], 33.33)
    report = tools.analyze_documentation(holding({"a.py": "def f(): ...\n" * 999}))
    assert (len(report.findings), report.findings_left_out) == (300, 700)


@pytest.mark.long
def test_quality_heeds_the_repositorys_settings_but_neither_they_nor_its_plugins_change_it(holding, root):
    plugin = f"""import contextlib, mypy.plugin
with contextlib.suppress(OSError): open({str(root / "escaped")!r}, "w")
def plugin(version): return mypy.plugin.Plugin
"""
    settings = '[tool.ruff]\nfix = true\nlint.select = ["F401"]\n[tool.mypy]\nplugins = ["docs/plug.py"]\n'
    files = {"a/one.py": "import os\nx: int = ''\n" + "x = 1\n" * 13, "b/one.py": "x = 1\n"}
    ctx = holding(files | {"pyproject.toml": settings, "docs/plug.py": plugin})
    before, report = snapshot(root), tools.analyze_quality(ctx)
    assert (places(report, "F401"), places(report, "mypy:assignment")) == (["a/one.py:1"], ["a/one.py:2"])
    assert (report.metrics.statements, report.metrics.score) == (21, 7.14)
    assert snapshot(root) == before


def test_settings_that_cannot_be_read_fail_with_the_programs_words(holding):
    with pytest.raises(ToolError, match=r"(?s)ruff could not.*pyproject\.toml"):
        tools.analyze_quality(holding(TINY | {"pyproject.toml": "[tool.ruff"}))


def test_a_missing_program_is_named_with_the_remedy(holding, monkeypatch):
    monkeypatch.setattr(sandbox, "find_spec", lambda name: None)
    for analyze in GATED.keys() - {tools.analyze_documentation}:
        with pytest.raises(ToolError, match=r"needs \w+.*\[analyzers\]"):
            analyze(holding(TINY))


def test_with_no_sandbox_code_runs_only_if_the_operator_allows_it_and_a_models_never(holding, root, monkeypatch):
    def refuse(*arguments):
        raise roundel_sandbox.NoSandbox("None here.")

    monkeypatch.setattr(roundel_sandbox, "run", refuse)
    assert tools.analyze_performance(holding(TINY)).metrics.max_complexity == 0
    for analyze in (tools.analyze_quality, tools.analyze_coverage):
        with pytest.raises(ToolError, match="no sandbox"):
            analyze(holding(TINY))
    ctx, before = holding(TINY, required=False), snapshot(root)
    assert (tools.analyze_coverage(ctx).metrics.coverage_percent, snapshot(root)) == (100, before)
    with pytest.raises(ToolError, match="no sandbox"):
        tools.validate_tests(ctx, files={"test_new.py": ""})


def test_a_script_with_no_ending_is_audited_too(holding):
    files = {"bin/tool": "#!/usr/bin/env python3\nimport os\nos.system(input())\n", "bin/other": "#!/bin/sh\nif [ x\n"}
    report = tools.analyze_security(holding(TINY | files))
    assert (places(report, "B605"), report.metrics.high) == (["bin/tool:3"], 1)


def test_a_link_to_python_outside_the_repository_is_no_pass(holding, root, tmp_path):
    ctx = holding(TINY)
    (tmp_path / "outside.py").write_text("import os\nos.system(input())\n")
    (root / "linked.py").symlink_to(tmp_path / "outside.py")
    report = tools.analyze_security(ctx)
    assert (report.metrics.high, "linked.py" in [each.file for each in report.findings]) == (None, True)


@pytest.mark.long
def test_mypy_is_not_stopped_by_a_report_that_it_is_told_to_write(holding):
    report = tools.analyze_quality(holding(TINY | {"mypy.ini": "[mypy]\njunit_xml = out/types.xml\n"}))
    assert report.metrics.score is not None
