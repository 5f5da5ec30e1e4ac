"""The files under deploy/ keep up with the code."""

import re
import tomllib

import yaml

from roundel_service.services import load_services
from roundel_service.settings import Settings
from tests.deploy.queries import DEPLOY, all_queries, metrics_in

REPOSITORY = DEPLOY.parent
COMPOSE = REPOSITORY / "docker-compose.yml"
CHART = DEPLOY / "helm/roundel"


def test_every_service_is_in_the_compose_file_and_the_chart_on_its_port():
    composed, charted = yaml.safe_load(COMPOSE.read_text())["services"], (CHART / "templates/_names.tpl").read_text()
    for service in load_services():
        assert composed[service.name]["environment"]["ROUNDEL_LISTEN"] == f"0.0.0.0:{service.port}"
        assert f'"{service.name}" {service.port}' in charted


def test_every_setting_that_they_name_exists():
    files = [COMPOSE, DEPLOY / "Dockerfile", *CHART.rglob("*.*")]
    named = {name.lower() for file in files for name in re.findall(r"\bROUNDEL_([A-Z_]+)", file.read_text())}
    assert named - set(Settings.model_fields) == {"url", "api_key"}  # These are a client's.


def test_the_chart_and_the_image_have_the_packages_version():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    files = (COMPOSE, DEPLOY / "project.Dockerfile", DEPLOY / "images.py")
    tags = {tag for file in files for tag in re.findall(r"localhost/roundel:([\d.]+)", file.read_text())}
    assert {*tags, yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]} == {version}


def test_the_rules_and_the_dashboard_name_only_metrics_that_the_code_has():
    code = "".join(it.read_text() for top in ("apps", "libs", "services") for it in (REPOSITORY / top).rglob("*.py"))
    named = {re.sub(r"_(total|bucket)$", "", name) for _, query in all_queries() for name in metrics_in(query)}
    assert named - set(re.findall(r'"(roundel_\w+)",', code)) == {
        "up",
        "process_cpu_seconds",
        "process_resident_memory_bytes",
    }
