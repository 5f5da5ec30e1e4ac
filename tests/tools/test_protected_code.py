"""A running worker protects all that its children could import, although it imports none of it itself."""

from tests.support.deployment import call, team

TOOL = """
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "our-libs"))
import rates
"""


def test_a_file_tool_cannot_write_what_the_projects_code_could_import(deploy):
    files = {"tools/shop.py": TOOL, "our-libs/rates.py": "RATE = 1"}
    roundel = deploy("dev", files=files, configuration={"permissions": {"tools": {"write_file": "allow"}}})
    for path in ("brotli.py", "our-libs/rates.py", "our-libs/new.py"):
        assert "could be imported" in roundel.run(team(call("write_file", path=path, content="1"))).error.message
    assert roundel.run(team(call("write_file", path="my-code/a.py", content="1"))).status == "succeeded"
    assert (roundel.project / "our-libs/rates.py").read_text() == "RATE = 1"
