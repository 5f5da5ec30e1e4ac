"""The chart's pods under `podman kube play`. This does what a cluster's controllers and Services would."""

import base64
import copy
import itertools
import secrets
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import yaml

from deploy.images import ROUNDEL_IMAGE
from tests.deploy.containers.stack import address_of, engine, inspect, log_of
from tests.deploy.programs import REPOSITORY, output
from tests.deploy.real.charting import render
from tests.support.waiting import until

IMAGE = {"repository": "localhost/roundel-test-shop", "tag": "1", "pullPolicy": "Never"}
_WITH_CURL = f"""FROM {ROUNDEL_IMAGE}
USER 0
RUN apt-get update && apt-get install --yes --no-install-recommends curl
"""
"""Podman makes an HTTP probe by running curl in the container, where a kubelet calls from outside."""


def build_image(project):
    engine("build", "--file=deploy/Dockerfile", f"--tag={ROUNDEL_IMAGE}", "--build-arg=EXTRAS=", ".", cwd=REPOSITORY)
    engine("build", "--file=-", "--tag=localhost/roundel-test-curl", project / "files", input=_WITH_CURL)
    options = ("--build-arg=ROUNDEL=localhost/roundel-test-curl", "--tag={repository}:{tag}".format(**IMAGE))
    engine("build", f"--file={REPOSITORY}/deploy/project.Dockerfile", *options, project)


class Release(ExitStack):
    def __init__(self, values, own_secrets):
        super().__init__()
        self.objects, self._count = render(values | {"image": IMAGE}), itertools.count()
        self._network = f"roundel-test-{secrets.token_hex(3)}"
        self._files = [each for (kind, _), each in self.objects.items() if kind in ("Secret", "ConfigMap")]
        for name, data in own_secrets.items():
            encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
            self._files.append({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded})
        engine("network", "create", self._network)
        self.callback(engine, "volume", "prune", "--force", "--filter=label!=com.docker.compose.project")
        self.callback(engine, "secret", "rm", "--all")
        self.callback(engine, "network", "rm", "--force", "--time=0", self._network)

    def secret(self, name, key):
        (found,) = (each for each in self._files if each["metadata"]["name"] == name)
        return base64.b64decode(found["data"][key]).decode().strip()

    def components(self):
        return [name.removeprefix("shop-roundel-") for kind, name in self.objects if kind == "Deployment"]

    def play(self, component):
        """One more pod of it, under its Service's name."""
        name = f"shop-roundel-{component}"
        (workload,) = (
            copy.deepcopy(each)
            for (kind, called), each in self.objects.items()
            if called == name and kind in ("Deployment", "StatefulSet", "Job")
        )
        pod = {"apiVersion": "v1", "kind": "Pod", **workload["spec"]["template"]}
        pod["metadata"]["name"] = f"{name}-{next(self._count)}"
        for each in (*pod["spec"]["volumes"], *pod["spec"]["containers"][0]["volumeMounts"]):
            each["name"] += f"-{pod['metadata']['name']}"  # Or Podman would share an `emptyDir` between pods.
        for claim in workload["spec"].get("volumeClaimTemplates", ()):
            own = f"{claim['metadata']['name']}-{pod['metadata']['name']}"
            pod["spec"]["volumes"].append({"name": own, "persistentVolumeClaim": {"claimName": name}})
        self.callback(
            subprocess.run, ["podman", "pod", "rm", "--force", "--time=0", pod["metadata"]["name"]], capture_output=True
        )
        options = (f"--network={self._network}:alias={name}", "--build=false", "--replace", "--start=false")
        options += ("--userns=auto:size=65536",) if pod["spec"].get("hostUsers") is False else ()  # A kubelet's size.
        engine("kube", "play", *options, "-", input=yaml.safe_dump_all([*self._files, *self._own_secrets(pod), pod]))
        return Pod(pod)

    def _own_secrets(self, pod):
        """Podman has one volume for each Secret, and would write it again under the pods that run."""
        for source in (volume["secret"] for volume in pod["spec"]["volumes"] if "secret" in volume):
            (secret,) = (each for each in self._files if each["metadata"]["name"] == source["secretName"])
            source["secretName"] += f"-{next(self._count)}"
            yield secret | {"metadata": {"name": source["secretName"]}}

    def job(self, component):
        """Run a job, and return its output once it has succeeded."""
        pod = self.play(component)
        assert engine("wait", pod.container) == "0\n", log_of(pod.container)
        return log_of(pod.container)


class Pod:
    def __init__(self, pod):
        self.name, self.spec = pod["metadata"]["name"], pod["spec"]
        (self.declared,) = self.spec["containers"]
        self.container = f"{self.name}-{self.declared['name']}"
        engine("start", infra := engine("pod", "inspect", "--format={{.InfraContainerID}}", self.name).strip())
        engine("init", self.container)
        made = inspect(self.container)
        first_group = int(Path(f"/proc/{made['State']['Pid']}/gid_map").read_text().split()[1])
        for mount in (each for each in made["Mounts"] if each["Type"] == "volume"):  # As a kubelet does.
            output("chgrp", "--recursive", first_group + self.spec["securityContext"]["fsGroup"], mount["Source"])
            output("chmod", "g+rwx", mount["Source"])
        self.address = address_of(infra)
        engine("start", self.container)

    def is_ready(self):
        """Run the pod's readiness probe, which Podman passes over."""
        probe = self.declared["readinessProbe"]
        if "exec" in probe:
            return not subprocess.run(
                ["podman", "exec", self.container, *probe["exec"]["command"]], capture_output=True
            ).returncode
        with suppress(httpx2.TransportError):
            return httpx2.get(
                "http://{}:{port}{path}".format(self.address, **probe["httpGet"]), verify=False
            ).is_success

    def ready(self):
        def answers():
            time.sleep(1)
            assert inspect(self.container)["RestartCount"] == 0, log_of(self.container)
            return self.is_ready()

        until(answers, 150, f"{self.name} is ready")
        return self

    def probe(self):
        """Has Podman make the startup probe, or once that has passed, the liveness probe."""
        return not subprocess.run(["podman", "healthcheck", "run", self.container], capture_output=True).returncode
