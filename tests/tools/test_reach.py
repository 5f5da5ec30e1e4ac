"""What tools may read and write. The same rules hold for the file tools and for sandboxed code."""

import os
import sys

import pytest

PRIVATE = [".env", ".env.local", "app/.env", ".roundel/admin.key", "state/admin.key", "config/keys", "to-env"]
OUTSIDE = ["../outside.txt", "out.txt", "up/outside.txt", "loop/../out.txt", ".roundel-workspaces/acme/theirs.txt"]
THE_OPERATORS = [
    *("roundel.yaml", "agents/a.md", "tools/t.py", ".claude/agents/a.md", ".mcp.json", ".git/hooks/pre-commit"),
    *("shared/team.yaml", "to-yaml"),
]


@pytest.fixture(autouse=True)
def files(root, monkeypatch):
    monkeypatch.setenv("ROUNDEL_DATA", str(root / "state"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    links = {".env.local": "config/keys", "to-env": ".env", "to-yaml": "roundel.yaml", "teams": "shared"}
    links |= {"out.txt": root.parent / "outside.txt", "up": "..", "loop": "loop"}
    for name in (*PRIVATE, *THE_OPERATORS, OUTSIDE[0], OUTSIDE[-1], "notes.txt"):
        if name not in links:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("'kept'" if name in (*THE_OPERATORS, "notes.txt") else "kept private")
    for name, target in links.items():
        (root / name).symlink_to(target)


def contents(root):
    files = [os.path.join(folder, name) for folder, _, names in os.walk(root.parent) for name in names]  # noqa: PTH118
    return {file: (status.st_ino, status.st_mtime_ns) for file in files for status in [os.lstat(file)]}


@pytest.mark.parametrize("path", PRIVATE + OUTSIDE)
async def test_what_is_private_or_outside_cannot_be_read(use, path):
    assert repr(path) in (await use("read_file", {"path": path})).error.message
    assert repr(path) in (await use("grep", {"pattern": "kept", "path": path})).error.message
    assert (await use("shell", {"command": f"cat notes.txt {path}"})).result["stdout"] == "'kept'"


async def test_a_search_of_everything_finds_nothing_private(use):
    for tool, arguments in (("grep", {"pattern": "kept"}), ("shell", {"command": "grep -rs kept ."})):
        found = str((await use(tool, arguments)).result)
        assert ("notes.txt" in found, "private" in found) == (True, False)


@pytest.mark.parametrize("path", PRIVATE + OUTSIDE + THE_OPERATORS)
async def test_nor_can_that_or_the_operators_files_be_changed(use, root, path):
    before = contents(root)
    assert repr(path) in (await use("write_file", {"path": path, "content": "new"})).error.message
    edit = {"path": path, "old_string": "kept", "new_string": "new"}
    assert repr(path) in (await use("edit_file", edit)).error.message
    command = f"echo new >{path}; rm {path}; cd $OUT; mkdir -p $(dirname {path}); echo new >{path}"
    assert "saved" not in (await use("shell", {"command": command})).result
    assert contents(root) == before


@pytest.mark.parametrize(
    "path",
    ["roundel.yml", "tools/new.py", "app/.claude/agents/a.md", "new.py", "new/__init__.py", "a.EGG-INFO/PKG-INFO"],
)
async def test_nothing_can_be_created_that_roundel_would_load(use, root, path):
    assert "operator's" in (await use("write_file", {"path": path, "content": ""})).error.message
    result = (await use("shell", {"command": f"install -D /dev/null $OUT/{path}"})).result
    assert ("operator's" in result["not_saved"][0], (root / path).exists()) == (True, False)


@pytest.mark.parametrize(("files", "path"), [(".", "my-scripts/new.py"), ("app", "new.py"), ("app", "tools/new.py")])
async def test_python_can_be_written_where_it_would_not_be_imported(use, root, files, path):
    await use("write_file", {"path": path, "content": "pass"}, configured={"files": files})
    assert (root / files / path).read_text() == "pass"


async def test_the_code_of_a_further_workspace_sees_and_saves_in_its_own_root(use, root):
    result = (await use("shell", {"command": "ls -A; cat ../../notes.txt; >$OUT/new"}, workspace="acme")).result
    assert (result["stdout"], (root / ".roundel-workspaces/acme/new").exists()) == ("theirs.txt\n", True)
    assert "outside" in (await use("read_file", {"path": "../../notes.txt"}, workspace="acme")).error.message


async def test_a_pipe_among_the_files_leads_nowhere_from_the_sandbox(use, root):
    os.mkfifo(root / "app/pipe")
    assert (await use("shell", {"command": "test -p app/pipe"})).result["exit_code"] == 1
