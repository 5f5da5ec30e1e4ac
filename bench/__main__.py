"""Measures Roundel and its peers, and prints each figure beside its target. docs/figures.md has the method."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from bench import (
    ageing,
    browsing,
    comparing,
    encryption,
    frameworks,
    growth,
    http_models,
    neighbours,
    plugins,
    recovery,
    replaying,
    scaling,
    sleeping,
    soaking,
    starting,
    streaming,
)
from roundel_stack import Stack
from tests.support.deployment import sql

PARTS = {
    "peers": comparing.against_peers,
    "http-model": http_models.a_streaming_model,
    "conversation": http_models.a_long_conversation,
    "encryption": encryption.with_and_without,
    "slow-model": scaling.many_runs_on_a_slow_model,
    "waiting": scaling.many_runs_waiting,
    "sleeping": sleeping.many_runs_sleeping,
    "timers": sleeping.many_timers_at_once,
    "signal": sleeping.a_signal,
    "workflow": sleeping.a_long_workflow,
    "frameworks": frameworks.a_durable_agents_step,
    "timeline": scaling.a_long_timeline,
    "replay": replaying.an_offline_replay,
    "streams": streaming.many_streams,
    "subscribers": streaming.many_subscribers,
    "reads": streaming.ten_reads,
    "plugins": plugins.a_warm_call,
    "sequence": scaling.a_long_sequence,
    "fan-out": scaling.a_fan_out,
    "map": growth.a_map_over_a_large_input,
    "thread": growth.a_long_thread,
    "console": browsing.a_long_run_in_the_console,
    "takeover": scaling.a_takeover,
    "neighbours": neighbours.beside_a_noisy_workspace,
    "find": recovery.finding,
    "batch": recovery.a_batch_retry,
    "start": starting.starting_up,
}
LONG = {"history": ageing.ten_times_the_history, "soak": soaking.a_soak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)}, which are the default; {' or '.join(LONG)}"
    )
    chosen, parts = parser.parse_args().parts or PARTS, PARTS | LONG
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), nats=False, on_progress=print) as stack:
        (server,) = sql(stack.postgres.url, "SELECT current_setting('server_version'), current_setting('fsync')")
        print(f"{os.cpu_count()} cores, Python {platform.python_version()}, Postgres {server[0]}, fsync {server[1]}")
        targets = [target for part in chosen for target in parts[part](stack.postgres)]
    print()
    for target in targets:
        print(target)


main()
