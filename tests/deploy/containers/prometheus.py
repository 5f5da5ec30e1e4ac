"""The compose file's Prometheus, and what it makes of each query."""

import json
import re
from contextlib import contextmanager, suppress
from time import time

import httpx2

from tests.deploy.containers.stack import address_of
from tests.deploy.queries import all_queries, labels_in, metrics_in
from tests.support.waiting import until

NOT_PROVOKED = {
    "roundel_chore_faults_total",
    "roundel_compressions_total",
    "roundel_tool_breaker_open",
}
"""The services declare these, and nothing here makes a series of them."""


@contextmanager
def scraping(stack):
    config = stack.root / "deploy/prometheus/prometheus.yml"
    config.write_text(config.read_text().replace("15s", "3s"))
    stack.compose("up", "--detach", "prometheus")
    try:
        with httpx2.Client(
            base_url=f"http://{address_of(stack.container('prometheus'))}:9090/api/v1", timeout=30
        ) as http:
            yield Prometheus(http)
    finally:
        stack.compose("rm", "--stop", "--force", "prometheus")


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
        """The alerts whose condition holds, however briefly. A busy machine alone sets off the two left out."""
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
