"""Reads agent files that were written for other agent tools. An agent never gets more tools than its file lists."""

import fnmatch
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from roundel_contracts.base import NAME_PATTERN, Json
from roundel_contracts.definitions import Agent
from roundel_contracts.problems import Flaw
from roundel_core.agent.routing import ALIASES, DEFAULT_ALIASES
from roundel_project.findings import UnreadableSource
from roundel_project.yaml_parser import YamlDocument, read_yaml

FOLDER = ".claude/agents"

TOOLS = {
    "Read": "read_file",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "Glob": "glob",
    "LS": "glob",
    "Grep": "grep",
    "Bash": "shell",
    "WebFetch": "http_request",
    "WebSearch": "web_search",
    "Task": "task",
    "Agent": "task",
    "TodoWrite": "todo",
    "AskUserQuestion": "ask_human",
}

_KEY_ALIASES = {
    "agent": "name",
    "when": "description",
    "model_name": "model",
    "allowed-tools": "tools",
    "allowed_tools": "tools",
    "allowedtools": "tools",
    "disallowed-tools": "disallowedtools",
    "disallowed_tools": "disallowedtools",
}
_DENIED = "disallowedtools"
_KEYS = {*Agent.model_fields, *_KEY_ALIASES, _DENIED}
_OF_EXAMPLES = re.compile(r"context|user|assistant|examples?|.*[ <].*", re.IGNORECASE)
_TOOL = re.compile(r"[^\s,()]+(?:\([^)]*\))?")


def read_front_matter(text: str, first_line: int) -> YamlDocument:
    """Parse front matter as YAML. A description that is not valid YAML is read as text, up to the next known key."""
    text = re.sub(r"(?mi)^(tools:[ \t]*)\*[ \t]*$", r'\1"*"', text)
    try:
        document = read_yaml(text, first_line)
        if not isinstance(document.value, dict) or not any(map(_OF_EXAMPLES.fullmatch, document.value)):
            return _with_standard_keys(document)
    except UnreadableSource:
        if not any(_key_of(line) in ("description", "when") for line in text.split("\n")):
            raise
    lines, inside, key = text.split("\n"), False, ""
    description: list[str] = []
    for number, line in enumerate(lines):
        if not description and _key_of(line) in ("description", "when"):
            key, _, start = line.partition(":")
            lines[number], inside = f'{key}: ""', True
            description.append(start.strip().removeprefix("|").removeprefix(">"))
        elif inside := inside and _key_of(line) in (None, "description", "when"):
            description.append(line)
            lines[number] = ""
    document = read_yaml("\n".join(lines), first_line)
    if key and isinstance(document.value, dict):
        document.value[key.strip()] = "\n".join(description).strip()
        document.loose = True
    return _with_standard_keys(document)


def is_foreign(file: str, document: YamlDocument) -> bool:
    """Whether an agent's file was written for another tool. In other files, unknown keys and tools are errors."""
    agent = document.value
    names = {name.partition("(")[0] for name in _names(agent.get("tools")) or ()}
    their_model = isinstance(agent.get("model"), str) and agent["model"] in ALIASES
    return file.lower().startswith(f"{FOLDER}/") or document.loose or their_model or not names.isdisjoint(TOOLS)


def adapt(file: str, document: YamlDocument, tools: Collection[str], models: Collection[str]) -> Iterator[Flaw]:
    """Convert a foreign agent in place, and yield a warning for each thing that is lost."""
    agent = document.value
    if document.loose:
        yield Flaw.at(("description",), "This is not valid YAML, so it is read as text, up to the next known key.")
    if isinstance(name := agent["name"], str) and not re.fullmatch(NAME_PATTERN, name):
        agent["name"] = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-_")[:64]
        yield Flaw.at(("name",), f"It is called {agent['name']!r} here, since a name is letters, digits, '_' and '-'.")
    yield from _adapt_tools(file, agent, tools)
    if isinstance(model := agent.get("model"), str) and model not in (*models, *DEFAULT_ALIASES, "default"):
        agent["model"] = next((alias for alias in ALIASES if alias in model.lower()), "default")
        yield Flaw.at(("model",), f"There is no model {model[:100]!r}, so {agent['model']} is used.")
    for key in (key for key in ("role", "capabilities") if isinstance(agent.get(key), dict)):
        del agent[key]
        yield Flaw.at((key,), "Roundel has no use for this key in this form.")
    for key in [key for key in agent if key not in Agent.model_fields or agent[key] is None]:
        if agent[key] is None:
            del agent[key]
        elif not _must_stay_an_error(key):
            del agent[key]
            yield Flaw.at((key,), "Roundel has no use for this key.")


def _must_stay_an_error(key: str) -> bool:
    """Whether an unknown key stays an error: a misspelling of a real key, or one that may limit the agent's tools."""
    return "tool" in key.lower() or (key != "mode" and bool(get_close_matches(key, Agent.model_fields, cutoff=0.85)))


def _adapt_tools(file: str, agent: dict[str, Json], tools: Collection[str]) -> Iterator[Flaw]:
    if isinstance(switches := agent.get("tools"), dict) and all(isinstance(on, bool) for on in switches.values()):
        by_lower = {name.lower(): name for name in TOOLS}
        agent["tools"] = [by_lower.get(name, name) for name, on in switches.items() if on]
    wanted = _names(agent.get("tools", "*" if file.lower().startswith(f"{FOLDER}/") else None))
    denied = _names(agent.get(_DENIED))
    if wanted is None or denied is None:
        agent["tools"] = agent.get("tools") if wanted is None else agent[_DENIED]  # Validation reports the bad value.
        return
    agent.pop(_DENIED, None)
    ours = {name: _roundel_name(name, tools) for name in wanted}
    if lacking := [name for name, tool in ours.items() if tool != "*" and not fnmatch.filter(tools, tool)]:
        yield Flaw.at(("tools",), f"The agent goes without what Roundel lacks: {', '.join(lacking)}.")
    kept = ["*"] if "*" in ours and not denied else [it for each in ours.values() for it in fnmatch.filter(tools, each)]
    barred = [_roundel_name(name.partition("(")[0], tools) for name in denied]
    gone = {tool for each in barred for pattern in (each, f"{each}__*") for tool in fnmatch.filter(tools, pattern)}
    agent["tools"] = [tool for tool in dict.fromkeys(kept) if tool not in gone]


def _roundel_name(name: str, tools: Collection[str]) -> str:
    """Roundel's name for another tool's tool."""
    return name if name in tools else TOOLS.get(name) or name.removeprefix("mcp__")


def _names(listed: Json) -> list[str] | None:
    """The names in a list of tools, or None if it is no such list. `Bash(git diff, git log)` is one name."""
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        listed = ",".join(listed)
    return [] if listed is None else _TOOL.findall(listed) if isinstance(listed, str) else None


def _key_of(line: str) -> str | None:
    """The known key that a line sets, if any. A list of tools counts even when it is indented."""
    key, colon, _ = line.partition(":")
    known = key.rstrip().lower() in _KEYS or re.fullmatch(r"\s*[a-z_-]*tools?\s*", key, re.IGNORECASE)
    return key.strip().lower() if colon and known else None


def _with_standard_keys(document: YamlDocument) -> YamlDocument:
    for key in list(document.value) if isinstance(document.value, dict) else ():
        usual = _KEY_ALIASES.get(key.lower(), key.lower())
        if usual != key and usual in _KEYS:
            if usual in document.value:
                raise UnreadableSource(f"`{key}` is another word for `{usual}`. Keep one.", document.line_of((key,)))
            document.value[usual], document.lines[(usual,)] = document.value.pop(key), document.line_of((key,))
    return document
