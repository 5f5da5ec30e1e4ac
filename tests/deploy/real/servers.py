"""Postgres and NATS as an operator has them: over TCP, with passwords or certificates. All are on this machine."""

import base64
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import nkeys
import trustme

from roundel_stack import Postgres
from roundel_stack.account import postgres_account
from roundel_stack.errors import no_progress
from roundel_stack.nats_program import obtain_nats
from roundel_stack.ports import HOST, free_port
from tests.deploy.programs import running
from tests.support.deployment import sql
from tests.support.waiting import until


def certificates(folder, host=HOST):
    """A new CA's, the servers' and a client's, under the names of a Kubernetes Secret."""
    folder.mkdir(parents=True)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    for name, leaf in (
        ("server", authority.issue_cert(host)),
        ("tls", authority.issue_cert("a", common_name="roundel")),
    ):
        leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        leaf.private_key_pem.write_to_path(folder / f"{name}.key")
        (folder / f"{name}.key").chmod(0o600)
    return folder


@contextmanager
def postgres(folder, password, port=None, tls=None, host=HOST):
    """Gives a `Postgres` with an `address`, and a `direct` URL. With `tls`, a client must show a certificate."""
    made, account, port = Postgres(folder), postgres_account(), port or free_port()
    made.start()
    sql(made.url, f"ALTER ROLE roundel PASSWORD '{password}'")
    made.stop()
    data, settings = made.folder / "data", ["--max_connections=300"]
    way = "hostssl all all all scram-sha-256 clientcert=verify-ca" if tls else "host all all all scram-sha-256"
    (data / "pg_hba.conf").write_text(f"{way}\n")
    made.address = f"{host}:{port}"
    made.direct = f"postgresql://roundel:{password}@{made.address}/roundel"
    if tls:
        for name in ("ca.crt", "server.crt", "server.key"):
            shutil.copy(tls / name, data)
            os.chown(data / name, data.stat().st_uid, -1)
        settings += ["--ssl=on", "--ssl_ca_file=ca.crt"]
        made.direct += f"?sslmode=verify-full&sslrootcert={tls}/ca.crt&sslcert={tls}/tls.crt&sslkey={tls}/tls.key"
    command = [*account.prefix, made.bin / "postgres", "-D", data, "-h", host, "-p", port, "-k", "", *settings]
    with running(folder / "tcp.log", *command, **account.options) as server:
        is_ready = [made.bin / "pg_isready", "-q", "-h", host, "-p", str(port)]
        until(lambda: subprocess.run(is_ready).returncode == 0, 90)
        try:
            yield made
        finally:
            server.send_signal(3)
            server.wait(30)


@contextmanager
def nats(folder, config="", tls=None, nodes=1, jetstream="", host=HOST):
    """Gives their addresses. With `tls`, a client must show a certificate."""
    folder.mkdir(parents=True)
    ports, routes = ([free_port() for _ in range(nodes)] for _ in range(2))
    if tls:
        files = f'cert_file: "{tls}/server.crt", key_file: "{tls}/server.key", ca_file: "{tls}/ca.crt"'
        config += f"\ntls {{ {files}, verify: true, timeout: 10 }}"
    with ExitStack() as cleanup:
        for nth, (port, route) in enumerate(zip(ports, routes, strict=True)):
            own = f'server_name: n{nth}\nlisten: "{host}:{port}"\n'
            own += f'jetstream {{ store_dir: "{folder}/{nth}"\n{jetstream} }}\n'
            if nodes > 1:
                peers = json.dumps([f"nats://{HOST}:{each}" for each in routes])
                own += f'cluster {{ name: tests, listen: "{HOST}:{route}", routes: {peers} }}\n'
            (folder / f"{nth}.conf").write_text(own + config)
            cleanup.enter_context(
                running(folder / f"{nth}.log", obtain_nats(no_progress), "-c", folder / f"{nth}.conf")
            )
        for port in ports:
            until(lambda port=port: listens(port, host), what=f"the NATS in {folder} listens")
        yield [f"{host}:{port}" for port in ports]


def listens(port, host=HOST):
    with suppress(OSError), socket.create_connection((host, port)):
        return True


def nats_operator(creds):
    """Writes a user's .creds file, and gives the configuration of a NATS that admits that user alone."""
    kinds = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, system, account, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind)) for kind in kinds)
    messages = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = messages | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
    storage = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
    token = _jwt(account, user, type="user", **messages)
    creds.write_text(
        f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    accounts = {
        system.public_key.decode(): _jwt(operator, system, type="account", limits=limits),
        account.public_key.decode(): _jwt(operator, account, type="account", limits=limits | storage),
    }
    return (
        f'operator: "{_jwt(operator, operator, type="operator")}"\nsystem_account: {system.public_key.decode()}\n'
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts, indent=1)}\n"
    )


def _jwt(issuer, subject, **claims):
    def encoded(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
    return (signed + b"." + encoded(issuer.sign(signed))).decode()
