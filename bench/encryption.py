"""What encryption at rest costs the "agent loop"."""

from base64 import b64encode
from statistics import median

from bench.on_roundel import drive, roundel
from bench.targets import Target

KEYS = {"ROUNDEL_ENCRYPTION_KEYS": b64encode(bytes(range(32))).decode()}


def with_and_without(postgres, rounds=12, runs=100):
    """Two Roundels take turns, in either order, so that a change in the machine's speed falls on both."""
    with roundel(postgres, 10) as plain, roundel(postgres, 10, environment=KEYS) as encrypted:
        shares = []
        for nth in range(rounds):
            seconds = {each: drive(each, "turns-10", runs, 50) for each in (plain, encrypted)[:: 1 if nth % 2 else -1]}
            shares.append(seconds[plain] / seconds[encrypted])
    return [Target("steps a second with encryption, against without", median(shares), "x", at_least=0.9)]
