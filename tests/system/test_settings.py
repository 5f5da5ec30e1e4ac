"""A setting that cannot work stops the service, and is named."""

import pytest

from roundel_service import settings
from roundel_service.otlp import Exporter
from roundel_service.settings import BadSettings, Settings
from tests.support.deployment import Process

DURATIONS = [name for name in Settings.model_fields if name.endswith(("_seconds", "_days"))]


@pytest.mark.parametrize("value", ["inf", "nan", "1e30", "-1"])
def test_no_duration_can_be_more_than_the_servers_hold(value):
    with pytest.raises(BadSettings) as raised:
        settings.load(**dict.fromkeys(DURATIONS, value))
    assert {line.partition(":")[0] for line in str(raised.value).splitlines()} == {
        f"ROUNDEL_{name.upper()}" for name in DURATIONS
    }


@pytest.mark.parametrize("key", ["hidden-clé", "hidden\nlines"])
def test_an_admin_key_that_nobody_could_send_is_refused_and_not_shown(key):
    with pytest.raises(BadSettings, match="ROUNDEL_ADMIN_KEY: give") as raised:
        settings.load(admin_key=key)
    assert "hidden" not in str(raised.value)


def test_a_misspelt_setting_is_told_from_a_clients_and_a_projects_own(monkeypatch):
    for name in ("ROUNDEL_DRAIN_SECOND", "ROUNDEL_API_KEY", "ROUNDEL_SHOP_NAME", "ROUNDEL_LOG_LEVEL"):
        monkeypatch.setenv(name, "1")
    assert settings.misspelt() == {"ROUNDEL_DRAIN_SECOND": "ROUNDEL_DRAIN_SECONDS"}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318", "ENDPOINT: give a URL"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "OTEL_"),
    ],
)
def test_a_malformed_variable_of_the_exporter_is_refused(monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadSettings, match=words):
        Exporter("review", "one")


@pytest.mark.long
@pytest.mark.parametrize("setting", [{"ROUNDEL_NATS_REPLICAS": "3"}, {"ROUNDEL_NATS_RETENTION_BYTES": str(2**62)}])
def test_an_orchestrator_whose_streams_are_refused_for_good_stops(deploy, setting):
    roundel = deploy(environment=setting)
    roundel.processes.append(process := Process("orchestrator", roundel.folder, roundel.environment).start())
    assert process.popen.wait(60) == 1
    assert next(iter(setting)) in process.log.read_text().splitlines()[-1]
