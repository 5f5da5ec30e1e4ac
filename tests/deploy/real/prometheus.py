"""A real Prometheus with the compose file's configuration and rules, and what it makes of each query."""

import json
import re
import shutil
from contextlib import contextmanager, suppress
from time import time

import httpx2
import yaml

from roundel_stack.ports import HOST, free_port
from tests.deploy.queries import all_queries, labels_in, metrics_in
from tests.deploy.real.programs import REPOSITORY, program, running
from tests.support.waiting import until

NOT_PROVOKED = {
    "roundel_chore_faults_total",
    "roundel_compressions_total",
    "roundel_tool_breaker_open",
}
"""The services declare these, and nothing here makes a series of them."""


@contextmanager
def scraping(site):
    """Docker's DNS is not here, so each name is replaced by what it would find: the containers that have that port."""
    folder = shutil.copytree(REPOSITORY / "deploy/prometheus", site.new_folder("prometheus") / "etc")
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    (job,) = config["scrape_configs"]
    job["static_configs"] = [
        {
            "targets": list(_addresses(site, *each["names"], each["port"])),
            "labels": {"__meta_dns_name": each["names"][0]},
        }
        for each in job["dns_sd_configs"]
    ]
    del job["dns_sd_configs"]
    config["global"] |= {"scrape_interval": "2s", "evaluation_interval": "1s"}
    (folder / "here.yml").write_text(json.dumps(config))
    address = f"{HOST}:{free_port()}"
    options = [f"--config.file={folder}/here.yml", f"--storage.tsdb.path={folder}/data"]
    with (
        running(folder / "log", program("prometheus"), *options, f"--web.listen-address={address}"),
        httpx2.Client(base_url=f"http://{address}/api/v1", timeout=30) as http,
    ):
        yield Prometheus(http)


def _addresses(site, host, port):
    for name, service in site.services.items():
        network = service["networks"]["default"] or {}
        if host in (name, *network.get("aliases", ())):
            (variable,) = (key for key, value in service["environment"].items() if value == f"0.0.0.0:{port}")
            yield from (container.spec.environment[variable] for container in site.of(name))


class Prometheus:
    def __init__(self, http):
        self._http = http

    def ask(self, path, **parameters):
        answer = self._http.get(path, params=parameters).json()
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def components_up(self, count):
        def found():
            with suppress(httpx2.TransportError, json.JSONDecodeError):
                return len(up := self.query("up == 1")) == count and [each["metric"]["component"] for each in up]

        return until(found, 90, f"{count} targets are up")

    def scraped_again(self):
        since = time()
        until(lambda: self.query(f"min(timestamp(up)) > {since}"))

    def alerts(self):
        """Those whose condition holds, however briefly. A busy machine alone sets off the two that are left out."""
        found = {
            (each["labels"]["alertname"], each["labels"].get("component")) for each in self.ask("alerts")["alerts"]
        }
        return {each for each in found if each[0] not in ("RoundelAppendsSlow", "RoundelToolCallsWaiting")}

    def flaws(self):
        rules = [rule for group in self.ask("rules")["groups"] for rule in group["rules"]]
        found = [f"{rule['name']}: {rule.get('lastError')}" for rule in rules if rule["health"] != "ok"]
        found += [] if rules else ["no rule was loaded"]
        declared = self.ask("metadata")
        for where, query in all_queries():
            answer, names = self.query(re.sub(r"\$__\w+", "10m", query)), metrics_in(query)
            if names & NOT_PROVOKED:
                found += [f"{where}: nothing declares {name}" for name in names - declared.keys()]
                continue
            series = [each["metric"] for name in names for each in self.query(name)]
            missing = (names - {each["__name__"] for each in series}) | labels_in(query).difference(*series)
            found += [f"{where}: there is no {name}" for name in missing]
            found += [f"{where}: the panel is empty"] if not answer and not where.startswith("Roundel") else []
        return found
