"""`make up`, with a stand-in for Docker. `make test-containers` has a real engine."""

import json
import shutil

import pytest
import yaml
from dotenv import dotenv_values

from deploy.engine import choose_engine
from deploy.up import prepare, start
from roundel_cli.errors import CommandError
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
    (project / ".env").write_text("\n".join([*lines, "ROUNDEL_NATS_REPLICAS=3"]), encoding="utf-8-sig")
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
    assert services["plugins"]["environment"] == {"ROUNDEL_DRAIN_SECONDS": "600"}
    assert services["tools-payments"]["stop_grace_period"] == "620s"


@pytest.mark.parametrize(
    ("model", "secret"),
    [
        ({"provider": "bedrock", "region": "eu-west-1"}, "AWS_SECRET_ACCESS_KEY"),
        ({"provider": "azure-openai", "base_url": "https://a.example"}, "AZURE_CLIENT_SECRET"),
    ],
)
@pytest.mark.parametrize(("listed", "workers"), [(False, set()), (True, {"tools"})])
def test_a_cloud_models_credentials_reach_tools_only_if_they_are_listed(root, project, model, secret, listed, workers):
    configuration = {"models": {"default": model | {"model": "any"}}, "secrets": [secret] if listed else []}
    (project / "roundel.yaml").write_text(json.dumps(configuration))
    (project / ".env").write_text(f"{secret}=a")
    prepare(root, {"PROJECT": str(project)})
    readers = {name for name, each in fitted(root).items() if secret in each.get("environment", ())}
    assert readers == {"orchestrator", "memory", *workers}


@pytest.mark.parametrize("provider", ["OPENAI", "ANTHROPIC"])
def test_a_key_from_the_shell_comes_with_its_servers_address(root, project, provider):
    shell = {f"{provider}_API_KEY": "of-the-proxy", f"{provider}_BASE_URL": "https://proxy.example/v1"}
    prepare(root, {"PROJECT": str(project), **shell})
    assert fitted(root)["orchestrator"]["environment"] == shell


def test_services_are_made_anew_when_their_code_changes_and_not_for_a_definition(root, project):
    labels = []
    for name in ("notes.txt", "agents/clerk.md", "tools/shop.py", "workflows/refund.py", "lib/money.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("")
        prepare(root, {"PROJECT": str(project)})
        labels.append(fitted(root)["tools"]["labels"])
    assert labels[0] == labels[1] != labels[2] != labels[3] != labels[4]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"PROJECT": "no/where"}, "there is no folder"),
        ({"PROJECT": ".."}, "would see the passwords"),
        ({"PROJECT": "../shop", "SANDBOX": "maybe"}, "SANDBOX: give yes or no"),
        ({"PROJECT": "../shop"}, "ROUNDEL_TOOL_SLOTS: "),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(root, project, given, words):
    (project / ".env").write_text("ROUNDEL_TOOL_SLOTS=many")
    with pytest.raises((CommandError, BadSettings), match=words):
        prepare(root, given)
    assert [file.name for file in root.iterdir()] == ["docker-compose.yml"]


def test_only_the_first_start_makes_a_starter_project(root):
    assert prepare(root, {})["PROJECT_FOLDER"] == str(root / "shop")
    assert (root / "shop/agents/support.md").stat().st_uid != 0
    with pytest.raises(CommandError, match="there is no folder"):
        prepare(root, {"PROJECT": "shpo"})


def test_the_settings_for_hooks_sign_in_notices_and_keys_reach_their_services(root, project):
    oidc = {"issuer": "https://id.example", "client_id": "a", "roles": [{"group": "a", "role": "admin"}]}
    configuration = {
        "hooks": {"paid": {"verify": "stripe", "secret": "HOOK", "signal": "paid", "key": "a"}},
        "auth": {"oidc": oidc | {"client_secret_env": "OIDC"}},
        "notify": {"finance": {"url_env": "NOTIFY"}},
    }
    (project / "roundel.yaml").write_text(json.dumps(configuration))
    names = ("HOOK", "OIDC", "NOTIFY", "ROUNDEL_SIGNING_KEY", "ROUNDEL_ENCRYPTION_KEYS", "https_proxy")
    (project / ".env").write_text("".join(f"{name}={'A' * 43}=\n" for name in names))
    (root / ".env").write_text("GATEWAY_ADDRESS=0.0.0.0:8000")
    prepare(root, {"PROJECT": str(project)})
    services, six = fitted(root), {"gateway", "orchestrator", "tools", "review", "memory", "plugins"}
    readers = [{name for name, each in services.items() if it in each.get("environment", ())} for it in names]
    assert readers == [{"gateway"}, {"gateway"}, {"review"}, {"gateway"}, six, six]
    assert services["review"]["environment"]["ROUNDEL_PUBLIC_URL"] == "http://127.0.0.1:8000"


@pytest.fixture
def docker(root, monkeypatch):
    """Gives the commands that it has had since it was last asked."""
    (root / "docker").write_text('#!/bin/sh\necho "$*$POSTGRES_PASSWORD" >> calls\ntest "$5" != "${FAILING:-none}"\n')
    (root / "docker").chmod(0o700)
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.chdir(root)

    def calls():
        lines = (root / "calls").read_text().splitlines()
        (root / "calls").unlink()
        return [line for line in lines if not line.startswith("info")]

    return calls


def test_it_builds_migrates_starts_and_applies_and_a_failed_migration_replaces_nothing(
    root, project, docker, monkeypatch
):
    (project / "workflows").mkdir()
    (project / "workflows/refund.py").write_text("")
    chosen = prepare(root, {"PROJECT": str(project)})
    monkeypatch.setenv("POSTGRES_PASSWORD", "of another database")
    start(root, chosen)
    assert docker()[2:] == [
        "compose run --rm -T migrate",
        "compose up --detach --wait --remove-orphans",
        "compose run --rm cli apply --plugins",
    ]
    monkeypatch.setenv("FAILING", "migrate")
    with pytest.raises(CommandError, match="migrate` failed"):
        start(root, chosen)
    assert docker()[-1] == "compose run --rm -T migrate"


@pytest.mark.parametrize(
    ("requirements", "whole"),
    [("stripe  # ./a\nsdk @ https://a.example/b/c.zip", False), ("-r base.txt", True), ("vendor/sdk", True)],
)
def test_the_images_have_the_extras_and_the_packages_that_the_project_needs(root, project, docker, requirements, whole):
    memory = {"embedder": {"model": "any"}, "store": {"provider": "qdrant"}}
    (project / "roundel.yaml").write_text(json.dumps(CONFIGURATION | {"memory": memory}))
    (project / "requirements.txt").write_text(requirements)
    (project / "requirements-payments.txt").write_text("")
    start(root, prepare(root, {"PROJECT": str(project), "EXTRAS": "analyzers"}))
    roundel, shop, pool = docker()[:3]
    assert ("EXTRAS=analyzers,local,qdrant " in roundel, shop.endswith(str(project))) == (True, whole)
    assert (
        f"--tag={fitted(root)['tools-payments']['image']} --build-arg=ROUNDEL=localhost/roundel-project:latest" in pool
    )


def test_docker_builds_with_no_attestation_so_that_an_unchanged_image_keeps_its_id(root, project, docker):
    (root / "docker").write_text('#!/bin/sh\necho "$1 $BUILDX_NO_DEFAULT_ATTESTATIONS" >> calls\n')
    start(root, prepare(root, {"PROJECT": str(project)}))
    assert docker()[0] == "build 1"


def test_an_engine_that_is_missing_is_named_and_no_other_takes_its_place(root, docker):
    (root / "docker").rename(root / "podman")
    assert choose_engine(None) == "podman"
    with pytest.raises(CommandError, match="Docker does not answer"):
        choose_engine("docker")
    (root / "podman").unlink()
    with pytest.raises(CommandError, match="and Podman was not found"):
        choose_engine(None)
