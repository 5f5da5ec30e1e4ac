import pytest

from roundel_project.definitions import read_definitions
from roundel_project.validation import validate

TOOLS = [
    "read_file",
    "write_file",
    "edit_file",
    "glob",
    "grep",
    "shell",
    "http_request",
    "web_search",
    "task",
    "git__log",
]
EXAMPLES = """name: reviewer
description: Use this agent when: code was written. Examples:

<example>
Context: The user wrote a function
user: "Check this"
assistant: "I will use the reviewer"
</example>
<example>
Context: Again
</example>
color: blue
tools: Read, Grep"""


@pytest.fixture
def load(tmp_path):
    def load(front_matter, folder=".claude/agents", encoding="utf-8", newline="\n"):
        (tmp_path / "roundel.yaml").write_text("models: {default: {provider: scripted, script: [{text: Hi}]}}")
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "a.md").write_text(f"---\n{front_matter}\n---\nReview.\n", encoding, newline=newline)
        found = read_definitions(tmp_path)
        found.adapt(TOOLS, ["default"])
        errors = "\n".join(map(str, validate(tmp_path).errors))
        return found.documents[0] if found.sources else None, "\n".join(map(str, found.warnings)), errors

    return load


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-16", "newline": "\r\n"}, {"folder": "agents"}])
def test_a_description_that_is_not_yaml_is_read_as_text(load, saved):
    agent, warnings, errors = load(EXAMPLES, **saved)
    assert (errors, agent["color"], agent["tools"], "read as text" in warnings) == (
        "",
        "blue",
        ["read_file", "grep"],
        True,
    )
    assert agent["description"] == EXAMPLES.partition("description: ")[2].partition("\ncolor")[0]


def test_their_tools_models_and_keys_are_mapped(load):
    theirs = "Read, Write, Edit, MultiEdit, Glob, Grep, Bash, WebFetch, WebSearch, Task"
    agent, warnings, errors = load(f"agent: b\nwhen: Always\nmodel_name: opus\ntools: {theirs}")
    assert (errors, warnings, agent["tools"]) == ("", "", TOOLS[:-1])
    assert (agent["name"], agent["description"], agent["model"]) == ("b", "Always", "opus")


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ("name: a", ["*"]),
        ("tools:", []),
        ("tools: *", ["*"]),
        ("allowed_tools: Read\nmode: subagent", ["read_file"]),
        ("tools: {read: true, bash: false}", ["read_file"]),
        ("tools: g*\ndisallowed-tools: gl*, git", ["grep"]),
        ("Description: Use when: asked\ntools: Grep", ["grep"]),
        ("tools: NotebookEdit, docker", []),
        ("tools: Bash(git diff, git log), Read", ["read_file"]),
        ("tools: [mcp__git__log, mcp__jira__file]", ["git__log"]),
        ("description: Use when: asked\n  Tools: Grep", None),
        ("description: Use when: asked\nTools: Grep", ["grep"]),
        (
            "disallowedTools: Bash(rm *), Write, Edit, Task, mcp__git",
            ["read_file", "glob", "grep", "http_request", "web_search"],
        ),
    ],
)
def test_a_list_of_tools_is_never_widened(load, keys, tools):
    agent, _, errors = load(keys)
    assert (agent and agent["tools"], bool(errors)) == (tools, tools is None)


def test_what_is_lost_is_warned_of(load):
    agent, warnings, errors = load("name: .NET 4.8 expert\ntools: Read, docker\nmodel: claude-3-5-haiku\ncategory: x")
    assert (errors, agent["name"], agent["model"]) == ("", "NET-4-8-expert", "haiku")
    assert [line.split(": ")[1] for line in warnings.splitlines()] == ["name", "tools", "model", "category"]


def test_our_own_files_and_keys_are_still_checked(load):
    assert "Did you mean 'grep'" in load("tools: grepp", folder="agents")[2]
    for keys in ("tool: Read", "description: Use when: asked\ntool: Read", "blocked_tools: Bash"):
        assert "There is no key" in load(keys)[2]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("output_schema: {type: text}", "output_schema.type: This is not JSON Schema"),
        ("output_schema: {$ref: 'https://example.com/s'}", "not fetched"),
        ("output_schema: {pattern: '((a{999}){999}){999}'}", "repeats too much"),
        ("reminders: {repeat: false}", "Did you mean 'repeats'"),
        ("reminders: {repeats: {time: 2}}", "Did you mean 'times'"),
        ("compression: {method: zip}", "Choose from: extractive, model"),
        ("tools: task\nagents: nobody", "There is no agent 'nobody'"),
        ("budget: {on_limit: ask}", "at least one of usd"),
    ],
)
def test_a_mistake_in_an_agents_keys_is_named(load, keys, expected):
    assert expected in load(keys, folder="agents")[2]
