"""A service on servers that ask for TLS or credentials: it works, or it stops at once and names the setting."""

import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from roundel_stack.errors import no_progress
from roundel_stack.nats_program import obtain_nats
from roundel_stack.ports import HOST, free_port
from tests.deploy.programs import running
from tests.deploy.real import servers
from tests.support.deployment import ROUNDEL, Process, clean_environment
from tests.support.waiting import until

NATS_TLS = {
    "NATS_URL": "tls://{secure}",
    "NATS_CA_FILE": "{tls}/ca.crt",
    "NATS_CERT_FILE": "{tls}/tls.crt",
    "NATS_KEY_FILE": "{tls}/tls.key",
    "NATS_CREDENTIALS_FILE": "{folder}/user.creds",
}
POSTGRES = "postgresql://roundel:hidden-word@{postgres}/roundel"
VERIFIED = POSTGRES + "?sslmode=verify-full&sslcert={tls}/tls.crt&sslkey={tls}/tls.key&sslrootcert="


@pytest.fixture(scope="module")
def around(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connecting")
    tls, other = servers.certificates(folder / "tls"), servers.certificates(folder / "other")
    operator = servers.nats_operator(folder / "user.creds")
    servers.nats_operator(folder / "stranger.creds")
    (folder / "windows.creds").write_text((folder / "user.creds").read_text(), encoding="utf-16", newline="\r\n")
    with ExitStack() as cleanup:
        start = cleanup.enter_context
        places = {
            "secure": start(servers.nats(folder / "secure", operator, tls))[0],
            "token": start(servers.nats(folder / "token", 'authorization { token: "hidden/word" }'))[0],
            "password": start(servers.nats(folder / "password", 'authorization { user: a, password: "hidden@,word" }'))[
                0
            ],
            "postgres": start(servers.postgres(folder / "postgres", "hidden-word", tls=tls)).address,
            "plain": start(servers.postgres(folder / "plain", "hidden-word")).address,
        }

        def environment(given):
            usual = {"DATABASE_URL": VERIFIED + "{tls}/ca.crt", "NATS_URL": "nats://hidden%2Fword@{token}"}
            words = {"folder": folder, "tls": tls, "other": other, **places}
            chosen = {f"ROUNDEL_{name}": value.format(**words) for name, value in (usual | given).items()}
            return clean_environment(ROUNDEL_PROJECT=str(folder), HOME=str(folder), **chosen)

        yield SimpleNamespace(folder=folder, environment=environment)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"NATS_URL": "nats://a:hidden%40%2Cword@{password}"},
        NATS_TLS,
        NATS_TLS | {"NATS_CREDENTIALS_FILE": "{folder}/windows.creds"},
    ],
    ids=["a token", "a password", "certificates and a user's file", "that file from Windows"],
)
def test_it_connects_and_so_does_the_doctor(around, given):
    process = Process("review", around.folder, around.environment(given)).start()
    try:
        assert process.ready().stop() == 0
    finally:
        process.kill()
    environment = around.environment(given) | {"ROUNDEL_URL": process.url}
    said = subprocess.run([*ROUNDEL, "doctor"], env=environment, capture_output=True, text=True).stdout
    assert "with JetStream" in said


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"NATS_URL": "nats://hidden-wrong@{token}"}, "NATS refuses these credentials"),
        ({"NATS_URL": "tls://hidden%2Fword@{token}"}, "NATS offers no TLS"),
        ({"NATS_URL": "nats://{token},{token}"}, "ROUNDEL_NATS_URL: give"),
        ({"NATS_URL": "nats://a:hidden/word@{password}"}, "percent-encode"),
        ({"NATS_CA_FILE": "{tls}/ca.crt"}, "NATS offers no TLS"),
        (NATS_TLS | {"NATS_CA_FILE": "{other}/ca.crt"}, "Check ROUNDEL_NATS_CA_FILE"),
        (NATS_TLS | {"NATS_CA_FILE": "{tls}/none.crt"}, "ROUNDEL_NATS_CA_FILE: "),
        (NATS_TLS | {"NATS_CA_FILE": "{folder}/user.creds"}, "ROUNDEL_NATS_CA_FILE: give"),
        (NATS_TLS | {"NATS_KEY_FILE": "{other}/tls.key"}, "ROUNDEL_NATS_KEY_FILE: give"),
        (NATS_TLS | {"NATS_CERT_FILE": "", "NATS_KEY_FILE": ""}, "ROUNDEL_NATS_CERT_FILE"),
        (NATS_TLS | {"NATS_CREDENTIALS_FILE": "{tls}/ca.crt"}, "ROUNDEL_NATS_CREDENTIALS_FILE: give"),
        (NATS_TLS | {"NATS_CREDENTIALS_FILE": "{folder}/stranger.creds"}, "NATS refuses these credentials"),
        ({"DATABASE_URL": VERIFIED + "{other}/ca.crt"}, "TLS to Postgres failed"),
        ({"DATABASE_URL": VERIFIED + "{tls}/none.crt"}, "ROUNDEL_DATABASE_URL: its sslrootcert"),
        ({"DATABASE_URL": VERIFIED + "{folder}/user.creds"}, "TLS to Postgres failed"),
        ({"DATABASE_URL": POSTGRES + "?sslmode=verify-full"}, "root certificate"),
        ({"DATABASE_URL": POSTGRES + "?sslmode=on"}, "`sslmode` parameter"),
        ({"DATABASE_URL": POSTGRES + "?sslmode=disable"}, "Postgres refuses"),
        (
            {"DATABASE_URL": "postgresql://roundel:hidden-word@{plain}/roundel?sslmode=require"},
            "TLS to Postgres failed",
        ),
        ({"DATABASE_URL": "postgresql://roundel:hidden-wrong@{plain}/roundel"}, "Postgres refuses"),
        ({"METRICS_LISTEN": "9000"}, "ROUNDEL_METRICS_LISTEN: give"),
    ],
)
def test_it_stops_and_names_the_setting_but_not_the_secret(around, given, words):
    environment = around.environment(given) | {"ROUNDEL_LISTEN": f"127.0.0.1:{free_port()}"}
    done = subprocess.run([*ROUNDEL, "serve", "review"], env=environment, capture_output=True, text=True, timeout=60)
    found = [text in done.stderr for text in (words, "ROUNDEL_", "Traceback", "hidden")]
    assert (done.returncode, found) == (1, [True, True, False, False]), done.stderr


def test_without_jetstream_an_orchestrator_waits_and_is_not_ready(around):
    command = [obtain_nats(no_progress), "--addr", HOST, "--port", port := free_port()]
    process = Process("orchestrator", around.folder, around.environment({"NATS_URL": f"nats://{HOST}:{port}"})).start()
    try:
        with running(around.folder / "bare.log", *command):
            until(lambda: "Is it enabled?" in process.log.read_text(), 90)
            assert not process.is_ready()
        with running(around.folder / "bare.log", *command, "--jetstream", "--store_dir", around.folder / "bare"):
            assert process.ready().stop() == 0
    finally:
        process.kill()


def test_the_migration_waits_for_postgres_only_if_it_is_told_to(tmp_path):
    environment = clean_environment(ROUNDEL_DATABASE_URL=f"postgresql://roundel:word@127.0.0.1:{(port := free_port())}")
    options = {
        "env": environment,
        "cwd": tmp_path,
        "text": True,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    with subprocess.Popen([*ROUNDEL, "migrate", "--wait=120"], **options) as patient:
        assert "Postgres is not answering" in subprocess.run([*ROUNDEL, "migrate", "--wait=1"], **options).stdout
        with servers.postgres(tmp_path / "postgres", "word", port):
            assert (patient.wait(90), "Applied store/" in patient.stdout.read()) == (0, True)
