"""The chart as Helm renders it, and its pods as containers."""

import base64
import json

import yaml

from tests.deploy.real import shop
from tests.deploy.real.image import Spec
from tests.deploy.real.programs import REPOSITORY, output, program

CHART = REPOSITORY / "deploy/helm/roundel"
SHOP = {
    "project": {"apply": True, "files": {"path": "files", "volume": {"persistentVolumeClaim": {"claimName": "files"}}}},
    "services": {
        "orchestrator": {"secrets": ["models"]},
        "tools": {"secrets": ["shop"], "env": {"LEDGER": shop.LEDGER}},
    },
    "pools": {"payments": {"secrets": ["shop", "stripe"]}},
}
WITH_PLUGINS = SHOP | {"services": SHOP["services"] | {"plugins": {"sandbox": True}}}
SHOP_SECRETS = {
    secret: {name: shop.SECRETS[name]}
    for secret, name in (("models", "OPENAI_API_KEY"), ("shop", "SHOP_KEY"), ("stripe", "STRIPE_KEY"))
}
EXTERNAL = {
    "adminKey": {"existingSecret": "access"},
    "postgres": {"existingSecret": "access", "tls": {"existingSecret": "tls", "clientCertificate": True}},
    "nats": {
        "existingSecret": "access",
        "tls": {"existingSecret": "tls", "clientCertificate": True},
        "credentials": {"existingSecret": "access"},
    },
}


def render(values, *options):
    text = output(program("helm"), "template", "shop", CHART, "--values=-", *options, input=json.dumps(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


class Release:
    def __init__(self, site, values, secrets, claims, project=None):
        """`project` is a folder that the image is taken to hold."""
        self.objects, self._site, self._claims, self._project = render(values), site, claims, project
        self._secrets = dict(secrets)
        for (kind, name), each in self.objects.items():
            if kind == "Secret":
                self._secrets[name] = {key: base64.b64decode(value).decode() for key, value in each["data"].items()}

    def deployments(self):
        """Each component with its number of replicas."""
        found = [(name, each) for (kind, name), each in self.objects.items() if kind == "Deployment"]
        return {name.removeprefix("shop-roundel-"): each["spec"]["replicas"] for name, each in found}

    def address(self, component):
        (port,) = self.objects["Service", f"shop-roundel-{component}"]["spec"]["ports"]
        return f"shop-roundel-{component}:{port['port']}"

    def pod(self, component, kind="Deployment"):
        """A new one, with a name of its own."""
        workload = self.objects[kind, f"shop-roundel-{component}"]["spec"]
        pod, name = workload["template"]["spec"], self._site.new_folder(component).name
        (container,) = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        environment = {}
        for source in container.get("envFrom", ()):
            environment |= self._secrets[source["secretRef"]["name"]]
        environment |= {each["name"]: self._value(each, name) for each in container["env"]}
        volumes = {each["name"]: self._volume(each) for each in pod["volumes"]}
        volumes |= {each["metadata"]["name"]: None for each in workload.get("volumeClaimTemplates", ())}
        mounts = [
            (volumes[each["name"]], each["mountPath"], each.get("readOnly")) for each in container["volumeMounts"]
        ]
        mounts += [(self._project, "/project", True)] if self._project else []
        user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
        grace = pod.get("terminationGracePeriodSeconds", 30)
        command, sandbox = container.get("command"), container["securityContext"].get("procMount") == "Unmasked"
        return Spec(component, container.get("args", []), environment, mounts, user, command, grace, sandbox)

    def _value(self, variable, pod):
        if "value" in variable:
            return variable["value"]
        if reference := variable["valueFrom"].get("secretKeyRef"):
            return self._secrets[reference["name"]][reference["key"]]
        return {"metadata.name": pod}[variable["valueFrom"]["fieldRef"]["fieldPath"]]

    def _volume(self, volume):
        if "emptyDir" in volume:
            return None
        if claim := volume.get("persistentVolumeClaim"):
            return self._claims[claim["claimName"]]
        if secret := volume.get("secret"):
            files = self._secrets[secret["secretName"]]
        else:
            files = self.objects["ConfigMap", volume["configMap"]["name"]]["data"]
        folder = self._site.new_folder(volume["name"])
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder
