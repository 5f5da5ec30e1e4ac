import json
import sys

import pytest

from roundel_contracts.pools import Pool
from roundel_project.definitions import ProjectDefinitions
from roundel_project.tool_outlines import outline
from roundel_project.tools import load_tools
from roundel_project.validation import validate
from roundel_project.workflows import add_workflows

CHARGE = '''
from roundel import ToolContext, tool

@tool(effect="idempotent", name="charge")
async def charge_card(cents: int, ctx: ToolContext, *, tags: list[str] = [], card: "Card" = None):
    """Charge a card."""
'''
PLAIN = "from roundel import tool\n@tool\ndef charge(): ...\n"
PAYMENTS = {"tools": ["tools/billing.py"], "secrets": ["BANK_KEY"]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(files, pools=None, **more):
        configuration = json.dumps({"pools": pools or {"payments": PAYMENTS}, **more})
        for name, text in {"roundel.yaml": configuration, "tools/billing.py": PLAIN, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    yield write
    load_tools(tmp_path)  # Takes the fence down.


@pytest.mark.parametrize("need", ["import bank_sdk", "import os; os.environ['BANK_KEY']"])
def test_what_only_a_pool_needs_is_a_warning_and_uses_of_its_tools_are_still_checked(project, need):
    members = [{"tool": "charge", "args": {"cents": 1}}, {"tool": "charge", "args": {"cents": 1, "tag": []}}]
    files = {
        "tools/billing.py": need + CHARGE,
        "teams/a.yaml": json.dumps({"strategy": "parallel", "members": members}),
    }
    report = validate(project(files, permissions={"tools": {"charge": "allow"}}))
    assert [error.key for error in report.errors] == ["members[1].args.tag"]
    assert [(each.file, "Only the pool payments" in each.message) for each in report.warnings] == [
        ("tools/billing.py", True)
    ]


def test_an_outline_has_what_the_text_shows(project):
    spec = outline(project({"tools/billing.py": CHARGE}) / "tools/billing.py", "payments")["charge"]
    assert (spec.description, spec.effect, spec.parameters["required"]) == ("Charge a card.", "idempotent", ["cents"])
    assert spec.parameters["properties"] == {
        "cents": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "card": {},
    }


@pytest.mark.parametrize(
    ("files", "pools", "more", "words"),
    [
        ({"tools/billing.py": "def ("}, None, {}, "SyntaxError"),
        ({"tools/other.py": "import bank_sdk"}, None, {}, "No module named 'bank_sdk'"),
        ({"tools/other.py": "from billing import charge"}, None, {}, "billing belongs to the pool payments"),
        ({"tools/other.py": "from . import billing"}, None, {}, "billing belongs to the pool payments"),
        ({"tools/other.py": PLAIN}, None, {}, "Another tool is called 'charge'"),
        ({}, {"a": {"tools": ["tools/biling.py"]}}, {}, "Did you mean 'tools/billing.py'?"),
        ({}, {"a": {"tools": ["billing.py"]}}, {}, "in tools/"),
        ({}, {"a": PAYMENTS, "b": {"tools": ["./tools/"]}}, {}, "is in the pool a too"),
        ({}, {"a": {"secrets": ["BANK_KEY"]}}, {}, "would serve nothing"),
        ({}, {"a": {"mcp_servers": ["git"]}}, {}, "There is no MCP server 'git'"),
        ({}, {"default": PAYMENTS}, {}, "Choose another"),
        ({}, None, {"mcp_servers": {"a": {"command": "a", "args": ["${BANK_KEY}"]}}}, "is not in this pool"),
    ],
)
def test_a_mistake_about_a_pool_is_named(project, files, pools, more, words):
    assert [words in str(error) for error in validate(project(files, pools, **more)).errors] == [True]


def test_a_pools_worker_has_only_the_tools_of_its_own_folder(project):
    files = {"tools/billing.py": "raise SystemExit", "tools/bank/cards.py": PLAIN}
    tools, findings = load_tools(project(files), pools={"bank": Pool(tools=("tools/bank",))}, served=["bank"])
    assert ({name: tool.spec.pool for name, tool in tools.items()}, findings) == ({"charge": "bank"}, [])


@pytest.mark.parametrize(("limit", "is_read"), [('{"key": "${input}", "limit": 2}', True), ("LIMIT", False)])
def test_a_workflow_that_only_its_pool_can_import_keeps_its_concurrency_limit(project, limit, is_read):
    code = f"import bank_sdk\n@workflow(pool='payments', concurrency_limit={limit})\nasync def pay(ctx, who): ..."
    found = ProjectDefinitions()
    add_workflows(found, project({"workflows/pay.py": code}))
    assert ([it["concurrency_limit"]["limit"] for it in found.documents], not found.errors) == ([2] * is_read, is_read)
