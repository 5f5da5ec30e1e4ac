import codecs
import json

import pytest

from roundel_contracts.mcp_servers import McpServer
from roundel_project.configuration import load_configuration
from roundel_project.mcp_servers import written_secrets
from roundel_project.validation import validate

FROM_AN_EDITOR = """{
  // Comments and last commas are common.
  "mcpServers": {
    "My Notes": {"type": "http", "url": "https://notes.example/mcp", "autoApprove": ["delete"]},
    "1password": {"command": "op", "args": ["mcp"],},
    "old": {"command": "old", "disabled": true},
  }
}"""


def test_a_standard_file_is_read_as_editors_write_it_and_roundel_yaml_adds_to_it(tmp_path):
    (tmp_path / ".mcp.json").write_bytes(codecs.BOM_UTF8 + FROM_AN_EDITOR.encode())
    (tmp_path / "roundel.yaml").write_text("mcp_servers: {My_Notes: {effects: {'get_*': read, get_rid: write}}}")
    servers = load_configuration(tmp_path).mcp_servers
    assert (list(servers), servers["My_Notes"].url) == (["My_Notes", "mcp-1password"], "https://notes.example/mcp")
    assert [servers["My_Notes"].effect_of(name) for name in ("get_one", "get_rid", "delete")] == [
        "read",
        *["write"] * 2,
    ]


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        (".mcp.json", '{\n"mcpServers": {', ".mcp.json:2: This is not JSON"),
        (".mcp.json", '{"servers": {}}', 'Put the servers under "mcpServers"'),
        (".mcp.json", '{"mcpServers": {"a": {"command": "a", "args": "b"}}}', "mcpServers.a.args: Give a list"),
        ("roundel.yaml", "mcp_servers: {a: {command: a, url: 'http://b'}}", "Give either `command`"),
        ("roundel.yaml", "mcp_servers: {a: {url: b}}", "begins with http"),
        ("roundel.yaml", "mcp_servers: {a__b: {command: a}}", "a single '_'"),
        ("roundel.yaml", "mcp_servers: {a: {comand: a}}", "Did you mean 'command'?"),
    ],
)
def test_a_mistake_in_a_servers_entry_is_named(tmp_path, file, text, words):
    (tmp_path / file).write_text(text)
    assert [words in str(error) for error in validate(tmp_path).errors] == [True]


def test_validate_starts_no_server_and_takes_only_a_configured_servers_tools_on_trust(tmp_path):
    configuration = {"mcp_servers": {"git": {"command": "absent"}}, "permissions": {"tools": {"git__*": "allow"}}}
    (tmp_path / "roundel.yaml").write_text(json.dumps(configuration))
    (tmp_path / "teams").mkdir()
    members = [{"tool": "git__git_log", "args": {"repo_path": "."}}, {"tool": "gti__git_log"}]
    (tmp_path / "teams/log.yaml").write_text(json.dumps({"strategy": "sequential", "members": members}))
    assert [error.key for error in validate(tmp_path).errors] == ["members[1].tool"]


def test_keys_that_are_written_in_an_entry_count_as_secrets():
    server = McpServer(
        args=("--api-key=in-an-option", "postgresql://ada:in-a-url@db/shop", "--token=${NAMED}", "${HOME}/notes"),
        headers={"Authorization": "Bearer in-a-header", "Accept": "anything"},
    )
    assert set(written_secrets(server)) == {"in-an-option", "in-a-url", "in-a-header", "Bearer in-a-header"}
    assert server.secret_names() == {"NAMED"}
