"""A real API server and its controllers, on loopback. There is no node, so pods are admitted and never start."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx2

from roundel_stack.ports import HOST, free_port
from tests.deploy.programs import program, running
from tests.deploy.real.charting import CHART
from tests.deploy.real.servers import certificates
from tests.support.waiting import until


@contextmanager
def cluster(folder):
    tls, token = certificates(folder / "tls"), secrets.token_hex(16)
    store, peer, port = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}", free_port()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": f"https://{HOST}:{port}", "certificate-authority": str(tls / "ca.crt")}
    config = {
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    (folder / "config").touch(0o600)
    (folder / "config").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "it", **config})
    )
    with ExitStack() as cleanup:

        def start(name, *options):
            return cleanup.enter_context(running(folder / f"{name}.log", program(name), *options))

        start(
            "etcd", f"--data-dir={folder}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        )  # fmt: skip
        api = start(
            "kube-apiserver", f"--etcd-servers={store}", f"--bind-address={HOST}", f"--advertise-address={HOST}",
            f"--secure-port={port}", f"--tls-cert-file={tls}/server.crt", f"--tls-private-key-file={tls}/server.key",
            f"--token-auth-file={folder}/tokens", "--anonymous-auth=false", "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=tests", f"--service-account-key-file={tls}/tls.key",
            f"--service-account-signing-key-file={tls}/tls.key",
        )  # fmt: skip
        trust, headers = ssl.create_default_context(cafile=tls / "ca.crt"), {"Authorization": f"Bearer {token}"}
        http = cleanup.enter_context(
            httpx2.Client(base_url=server["server"], verify=trust, headers=headers, timeout=30)
        )

        def is_ready():
            assert api.poll() is None, (folder / "kube-apiserver.log").read_text()
            with suppress(httpx2.TransportError):
                return http.get("/readyz").is_success

        until(is_ready, 120)
        start(
            "kube-controller-manager", f"--kubeconfig={folder}/config", "--secure-port=0", "--leader-elect=false",
            "--controllers=deployment,replicaset,statefulset,job,serviceaccount,garbagecollector",
        )  # fmt: skip
        yield lambda name, level="restricted": Namespace(http, folder, name, level)


class Namespace:
    def __init__(self, http, folder, name, level):
        self._http, self._folder, self._name = http, folder, name
        self.jobs = []
        """The components whose pods have ended, in order."""
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        http.post("/api/v1/namespaces", json={"metadata": {"name": name, "labels": labels}}).raise_for_status()
        until(lambda: self.all("serviceaccounts"))

    def all(self, kind, group="api/v1"):
        return self._http.get(f"/{group}/namespaces/{self._name}/{kind}").raise_for_status().json()["items"]

    def components(self):
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in self.all("pods")}

    def helm(self, verb, values, jobs="Succeeded"):
        """Return Helm's exit status and output. Meanwhile each job's pod ends, as a node would report it."""
        (self._folder / "values.json").write_text(json.dumps(values))
        log, chart = (
            self._folder / "helm.log",
            [] if verb == "uninstall" else [CHART, "-f", self._folder / "values.json"],
        )
        command = [program("helm"), verb, "shop", *chart, "--namespace", self._name, "--timeout=120s"]
        environment = {"KUBECONFIG": str(self._folder / "config"), "HOME": str(self._folder)}
        with log.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as helm:
            until(lambda: self._end_jobs(jobs) or helm.poll() is not None, 150)
        return helm.returncode, log.read_text()

    def _end_jobs(self, phase):
        for pod in self.all("pods"):
            if "job-name" in pod["metadata"]["labels"] and pod["status"]["phase"] == "Pending":
                self.jobs.append(pod["metadata"]["labels"]["app.kubernetes.io/component"])
                self._http.patch(
                    f"/api/v1/namespaces/{self._name}/pods/{pod['metadata']['name']}/status",
                    json={"status": {"phase": phase}},
                    headers={"Content-Type": "application/merge-patch+json"},
                ).raise_for_status()
