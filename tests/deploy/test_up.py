"""`make up`, with a stand-in for Docker. `make test-deploy` goes on from the files that it writes."""

import json
import shutil

import pytest
import yaml
from dotenv import dotenv_values

from deploy.up import prepare, start
from roundel_cli.failing import Stop
from roundel_service.settings import BadSettings
from tests.deploy.queries import DEPLOY

PASSWORDS = ("POSTGRES_PASSWORD", "NATS_PASSWORD", "ADMIN_KEY", "GRAFANA_PASSWORD")
CONFIGURATION = {
    "models": {"default": {"provider": "openai", "model": "any", "api_key_env": "MODEL_KEY"}},
    "secrets": ["SHOP_KEY"],
    "mcp_servers": {"bank": {"command": "bank", "env": {"TOKEN": "${BANK_TOKEN}"}}},
    "pools": {"payments": {"mcp_servers": ["bank"], "secrets": ["STRIPE_KEY"]}},
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "checkout").mkdir()
    shutil.copy(DEPLOY.parent / "docker-compose.yml", tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/roundel.yaml").write_text(json.dumps(CONFIGURATION))
    return tmp_path / "shop"


def fitted(root):
    return yaml.safe_load((root / ".compose/project.yml").read_text())["services"]


def test_passwords_are_made_once_and_privately_and_choices_are_kept(root, project):
    (root / ".env").write_text("# Mine\r\nGATEWAY_ADDRESS=127.0.0.1:8000", encoding="utf-16")
    first = prepare(root, {"PROJECT": "../shop", "OBSERVE": "Yes"})
    assert len({first[name] for name in PASSWORDS if len(first[name]) >= 32}) == 4
    assert prepare(root, {}) == first == dotenv_values(root / ".env")
    assert (first["PROJECT_FOLDER"], first["GATEWAY_ADDRESS"]) == (str(project), "127.0.0.1:8000")
    assert {(root / name).stat().st_mode & 0o777 for name in (".env", ".compose/project.yml")} == {0o600}
    assert prepare(root, {"OBSERVE": "no"}) == first | {"COMPOSE_PROFILES": "", "OTLP_ENDPOINT": ""}


def test_each_service_gets_only_the_variables_that_it_needs(root, project):
    lines = ["MODEL_KEY=a", "SHOP_KEY=b", "BANK_TOKEN=c", "REGION=d", "ROUNDEL_DRAIN_SECONDS=600", "ROUNDEL_LISTEN=e"]
    (project / ".env").write_text("\n".join(lines), encoding="utf-8-sig")
    prepare(root, {"PROJECT": str(project), "STRIPE_KEY": "from the shell", "OF_THE_SHELL": "f"})
    services = fitted(root)
    assert {
        name: {key for key in each.get("environment", ()) if not key.startswith(("ROUNDEL_", "OTEL_"))}
        for name, each in services.items()
    } == {
        **{name: set() for name in ("gateway", "review", "plugins", "cli")},
        **{name: {"MODEL_KEY", "REGION"} for name in ("orchestrator", "memory")},
        "tools": {"SHOP_KEY", "REGION"},
        "tools-payments": {"SHOP_KEY", "REGION", "BANK_TOKEN", "STRIPE_KEY"},
    }
    assert all("/dev/null:/project/.env:ro" in each["volumes"] for each in services.values())
    assert services["gateway"]["environment"] == {"ROUNDEL_DRAIN_SECONDS": "600"}
    assert services["tools-payments"]["stop_grace_period"] == "620s"


def test_services_are_made_anew_when_their_code_changes_and_not_for_a_definition(root, project):
    labels = []
    for name in ("notes.txt", "agents/clerk.md", "tools/shop.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("")
        prepare(root, {"PROJECT": str(project)})
        labels.append(fitted(root)["tools"]["labels"])
    assert labels[0] == labels[1] != labels[2]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "Name a project"),
        ({"PROJECT": "nowhere"}, "there is no folder"),
        ({"PROJECT": ".."}, "would see the passwords"),
        ({"PROJECT": "../shop", "SANDBOX": "maybe"}, "SANDBOX: give yes or no"),
        ({"PROJECT": "../shop"}, "ROUNDEL_TOOL_SLOTS: "),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(root, project, given, words):
    (project / ".env").write_text("ROUNDEL_TOOL_SLOTS=many")
    with pytest.raises((Stop, BadSettings), match=words):
        prepare(root, given)
    assert [file.name for file in root.iterdir()] == ["docker-compose.yml"]


def test_it_builds_starts_and_then_applies_and_stops_at_a_failure(root, project, monkeypatch):
    for name, text in {"requirements.txt": "", "agents/clerk.md": "---\nname: clerk\n---\nHelp."}.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    chosen, docker = prepare(root, {"PROJECT": str(project)}), root / "docker"
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.setenv("POSTGRES_PASSWORD", "of another database")
    with pytest.raises(Stop, match="Docker was not found"):
        start(root, chosen)
    docker.write_text('#!/bin/sh\necho "$1 $2$POSTGRES_PASSWORD" >> calls\ntest "$2" != "$FAILING"\n')
    docker.chmod(0o700)
    start(root, chosen)
    calls = ["compose build", "build --file", "compose --profile=observe", "compose up", "compose run"]
    monkeypatch.setenv("FAILING", "up")
    with pytest.raises(Stop, match="docker compose up"):
        start(root, chosen)
    assert (root / "calls").read_text().splitlines() == calls + calls[:4]
