"""Sets up two of each service, runs the load while the faults strike, lets all settle, and checks."""

import asyncio
import random
import time
from collections import Counter
from contextlib import ExitStack

from roundel_service.services import service_names
from roundel_stack import Nats, Stack
from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.load import CONFIGURATION, Load
from tests.chaos.long_lived import FILES
from tests.stack.cluster import nats_cluster
from tests.support.deployment import Deployment
from tests.support.web import Site, page

LEASE_SECONDS = 4
SETTLING_SECONDS = 180


def storm(folder, seed, *, runs, faults, nodes):
    """The violations."""
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(Stack(folder / "postgres", nats=False)).postgres
        servers = _nats(cleanup, folder / "nats", nodes)
        environment = {"ROUNDEL_LEASE_SECONDS": str(LEASE_SECONDS), "ROUNDEL_REDELIVERY_SECONDS": "3"}
        environment["ROUNDEL_NATS_REPLICAS"] = str(nodes)
        url = ",".join(server.url for server in servers)
        site = cleanup.enter_context(Site({"/hook": page(), "/post": page()}))
        configuration = CONFIGURATION | {"http": {"allow": [site.place]}}
        roundel = cleanup.enter_context(Deployment(folder, postgres.url, configuration, FILES, environment, url))
        roundel.start(*service_names(), *service_names())

        load, began = Load(roundel, seed, site), time.monotonic()
        striker = Faults(roundel, postgres, servers, random.Random(seed), LEASE_SECONDS)
        with load.running():
            for nth in range(faults):
                load.offer(runs * (nth + 1) // faults - runs * nth // faults)
                print(
                    f"{time.monotonic() - began:6.0f} s  {len(load.accepted):>5} runs  {striker.strike()}", flush=True
                )
            for process in roundel.processes:
                process.ready()
            load.settle(SETTLING_SECONDS)
        violations, tally = checker.check(roundel, load, runs, url)
        print(f"On {nodes} NATS: {runs} runs and {faults} faults in {time.monotonic() - began:.0f} s.")
        print("  " + ", ".join(f"{count} {what}" for what, count in sorted((tally + Counter(striker.struck)).items())))
        return violations


def _nats(cleanup, folder, nodes):
    if nodes == 1:
        server = Nats(folder)
        cleanup.callback(server.kill)
        server.start()
        return [server]
    runner, cluster = cleanup.enter_context(asyncio.Runner()), nats_cluster(folder)
    servers = runner.run(cluster.__aenter__())
    cleanup.callback(lambda: runner.run(cluster.__aexit__(None, None, None)))
    return servers
