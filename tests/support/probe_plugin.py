"""A plugin's entrypoint that does as it is told."""

import os
import socket
import time

from roundel.plugin import PluginError, Skip

CALLS = 0


def do(verb, args=(), host=None):
    """Any call on the host."""
    return getattr(host, verb)(*args)


read = asked = do


def count():
    """How many calls this process has had."""
    global CALLS
    CALLS += 1
    return CALLS


def echo(value=None):
    return value


note = echo


def fetch(url, host):
    return host.http("GET", url).text


def connect(port):
    socket.create_connection(("127.0.0.1", port), timeout=2).close()


def sees(path):
    return {"exists": os.path.exists(path), "variables": sorted(os.environ)}  # noqa: PTH110


def chain(host):
    return host.run_workflow("chain").result()


def twice(host):
    return [host.run_tool("send_email").id, host.run_tool("send_email").id]


def send_then_crash(host):
    host.run_tool("send_email").result()
    os._exit(3)


def until_refused(host):
    host.put("began", True)
    while True:
        host.get("began")
        time.sleep(0.02)


def misbehave(how):
    if how == "crash":
        os._exit(3)
    while how == "hang":
        time.sleep(1)
    while how == "flood":
        print("x" * 1_000_000)
    hoard = []
    while how == "memory":
        hoard.append(b"x" * 20_000_000)
    if how == "huge":
        return "x" * 9_000_000
    if how == "not json":
        return {1, 2}
    raise {"skip": Skip, "fail": PluginError}.get(how, KeyError)("As told.")


hang = misread = misbehave
