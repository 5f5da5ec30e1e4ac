import os

import pytest


@pytest.fixture(autouse=True)
def files(root):
    for name, content in {
        "a.py": b"one\n# TODO two\nthree\n",
        "src/deep/b.py": "# todo caf\u00e9\r\n".encode("utf-16"),
        "src/image.png": b"\x89PNG\0\0\0\0TODO\0\1\0\0\0\0",
        ".git/config": b"TODO",
        ".env": b"TODO=secret",
        ".roundel/admin.key": b"TODO",
        "../outside.txt": b"TODO",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / "link.txt").symlink_to(root.parent / "outside.txt")
    (root / "up").symlink_to(root.parent)
    os.mkfifo(root / "pipe")


async def test_a_cut_character_is_shown_and_not_saved_and_grep_names_text_that_it_cannot_read(use, root):
    (root / "logs").mkdir()
    (root / "logs/a.log").write_bytes("Größe 5 €".encode()[:-1])
    (root / "logs/b.log").write_bytes(b"\x8f 5")
    found, passed_over = (await use("grep", {"pattern": "5", "path": "logs"})).result.splitlines()
    assert found == "logs/a.log:1:Größe 5 \ufffd"
    assert passed_over.startswith("[Not searched: 'logs/b.log' cannot be read. Its encoding cannot be told")
    edited = await use("edit_file", {"path": "logs/a.log", "old_string": "5", "new_string": "6"})
    assert "damaged at byte 10" in edited.error.message


async def test_read_file_gives_a_file_or_some_of_its_lines(use):
    assert (await use("read_file", {"path": "a.py"})).result == "one\n# TODO two\nthree\n"
    assert (await use("read_file", {"path": "a.py", "offset": 2, "limit": 1})).result == "# TODO two\n"
    assert (await use("read_file", {"path": "src/deep/b.py"})).result == "# todo café\r\n"


@pytest.mark.parametrize(
    "path",
    ["../outside.txt", "link.txt", "up/outside.txt", ".env", ".ENV", ".roundel/admin.key", "nul\0", "src", "pipe"],
)
async def test_the_file_tools_stay_with_the_files_in_their_root(use, root, path):
    assert (await use("read_file", {"path": path})).answer == "errored"
    assert (await use("write_file", {"path": path, "content": "changed"})).answer == "errored"
    assert (root.parent / "outside.txt").read_text() == "TODO"


@pytest.mark.parametrize("path", ["roundel.yaml", "tools/new.py", "Agents/a.md", "src/../teams/a.yaml", ".git/config"])
async def test_the_operators_configuration_and_code_cannot_be_written(use, path):
    assert "operator's" in (await use("write_file", {"path": path, "content": ""})).error.message


async def test_nor_can_an_environment_or_a_module_that_a_tool_imports(use, root):
    for name, text in {"env/pyvenv.cfg": "", "shop_rates.py": "", "tools/t.py": "import shop_rates"}.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    for path in ("env/lib/x.pth", "shop_rates.py"):
        assert "operator's" in (await use("write_file", {"path": path, "content": ""})).error.message


async def test_write_file_makes_folders_and_keeps_a_files_mode(use, root):
    (root / "a.py").chmod(0o755)
    for path in ("a.py", "new/notes.md"):
        assert (await use("write_file", {"path": path, "content": "é"})).result == f"Wrote 2 bytes to {path}."
    assert ((root / "new/notes.md").read_text(), (root / "a.py").stat().st_mode & 0o777) == ("é", 0o755)


async def test_each_further_workspace_has_a_root_of_its_own(use):
    await use("write_file", {"path": "mine.txt", "content": "x"}, workspace="acme")
    assert (await use("glob", {"pattern": "**/*"}, workspace="acme")).result == ["mine.txt"]
    assert (await use("read_file", {"path": ".roundel-workspaces/acme/mine.txt"})).answer == "errored"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "**/*.py"}, ["a.py", "src/deep/b.py"]),
        ({"pattern": "*.py"}, ["a.py"]),
        ({"pattern": "*/*.py", "path": "src"}, ["src/deep/b.py"]),
        ({"pattern": "**/*.py", "limit": 1}, ["a.py", "[Cut: there are more than 1.]"]),
        ({"pattern": ".roundel/*"}, []),
    ],
)
async def test_glob(use, arguments, expected):
    assert (await use("glob", arguments)).result == expected


async def test_grep_searches_text_in_any_encoding_and_nothing_private(use):
    found = await use("grep", {"pattern": "todo", "ignore_case": True})
    assert found.result == "a.py:2:# TODO two\nsrc/deep/b.py:1:# todo café"


@pytest.mark.parametrize("pattern", ["(", "(a|aa)+$", "((a{1000}){1000}){1000}", r"(\X{500}){500}", "(a(?R)?)"])
async def test_grep_refuses_a_pattern_that_is_wrong_or_would_hang(use, root, pattern):
    (root / "long.txt").write_text("a" * 200 + "!")
    assert "pattern" in (await use("grep", {"pattern": pattern})).error.message


@pytest.mark.parametrize("pattern", ["(a", "(?au)a", "(?V0)(?V1)"])
async def test_grep_tells_a_wrong_pattern_from_a_large_one(use, pattern):
    assert "not a regular expression" in (await use("grep", {"pattern": pattern})).error.message


async def test_grep_takes_groups_and_counts_of_an_ordinary_size(use, root):
    (root / "sums.txt").write_text(line := "-".join(["f" * 64] * 4))
    assert (await use("grep", {"pattern": "-".join(["([0-9a-f]{64})"] * 4)})).result == f"sums.txt:1:{line}"


@pytest.mark.parametrize(
    ("expression", "value"), [("2 + 3 * 4", 14), ("-2**10 // 3", -342), ("round(sqrt(2), 2)", 1.41)]
)
async def test_the_calculator(use, expression, value):
    assert (await use("calculator", {"expression": expression})).result == value


@pytest.mark.parametrize(
    "expression", ["9**9**9", "1/0", "__import__('os')", "'a' * 9", "(-1) ** 0.5", "1e308 * 10", "2^3", "(" * 999, ""]
)
async def test_the_calculator_refuses_what_is_not_bounded_arithmetic(use, expression):
    assert (await use("calculator", {"expression": expression})).error.code == "tool_error"
