"""The faults. Each mends what it broke, but does not wait for Roundel to recover before the next one strikes."""

import time
from functools import partial

from roundel_service.services import service_names

PAUSE_SECONDS = (1.0, 2.5)
"""Before each fault. The load of its turn is under way by then."""


class Faults:
    def __init__(self, roundel, postgres, servers, chance, lease_seconds):
        self._roundel, self._postgres, self._servers, self._chance = roundel, postgres, servers, chance
        self._lease_seconds = lease_seconds
        self._kinds = {
            f"{verb} {service}": partial(fault, service)
            for service in service_names()
            for verb, fault in (("kill -9", self._kill), ("SIGSTOP", self._freeze))
        }
        self._kinds |= {
            "Postgres restart": partial(self._restart_postgres, postgres.stop),
            "Postgres crash": partial(self._restart_postgres, postgres.kill),
            "NATS restart": partial(self._restart_nats, servers),
            "NATS wipe": partial(self._restart_nats, servers, wipe=True),
        }
        if len(servers) > 1:
            self._kinds["NATS node lost"] = lambda: self._restart_nats([chance.choice(servers)], down_for=6)
        self._deck, self.struck = [], []

    def strike(self):
        """Deals from a shuffled deck, so that every kind comes up before any comes twice."""
        self._deck = self._deck or self._chance.sample(list(self._kinds), len(self._kinds))
        kind = self._deck.pop()
        time.sleep(self._chance.uniform(*PAUSE_SECONDS))
        self._kinds[kind]()
        self.struck.append(kind)
        return kind

    def _one_of(self, service):
        process = self._chance.choice(self._roundel.of(service))
        assert process.popen.poll() is None, f"{service} ended by itself: see {process.log}"
        return process

    def _kill(self, service):
        process = self._one_of(service)
        process.kill()
        process.start()

    def _freeze(self, service):
        process = self._one_of(service)
        process.freeze()
        time.sleep(self._lease_seconds * self._chance.choice([0.3, 1.2, 1.8]))
        process.thaw()

    def _restart_postgres(self, stop):
        stop()
        time.sleep(self._chance.choice([0, 1, 1.2 * self._lease_seconds]))
        self._postgres.start()

    def _restart_nats(self, servers, wipe=False, down_for=2):
        for server in servers:
            server.kill()
            if wipe:
                server.wipe()
        time.sleep(self._chance.uniform(down_for / 3, down_for))
        for server in servers:
            server.start()
