"""Schemathesis's hooks. A made-up request mostly ends at a look-up, so most are crossed with one that succeeds."""

import atexit
import json
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from random import Random
from urllib.parse import quote

import schemathesis

from tests.fuzzing.samples import Archive, Lines, Samples

GIVEN = json.loads(os.environ["FUZZING"])
ODD = [None, True, 0, -1, 0.5, 2**31, 2**63, 1e308, "", " ", "\0", "x" * 5000, "${", "${x.y}", [], [[]], {}]
_NOT_IN_A_HEADER = re.compile(r"[^\t\x20-\x7e\x80-\xff]")
"""HTTP forbids these, so the server answers 400 before any route sees the request."""

_random, _samples = Random(1), Samples(GIVEN["url"], GIVEN["key"], GIVEN["receiver"])
_tally = defaultdict(Counter)
_ready = {}
"""Each operation's sample, until a request has used up what it is about."""

atexit.register(lambda: Path(GIVEN["tally"]).write_text(json.dumps(_tally)))
schemathesis.serializer.alias("application/jsonl", "text/plain")
schemathesis.serializer.alias(["application/gzip", "application/zip"], "application/octet-stream")


@schemathesis.hook
def before_call(context, case, kwargs):
    if name := _name(case):
        linked = case.meta and case.meta.phase.name == "stateful"
        if not _tally[name] or _random.random() < 0.9:
            for header in ("X-Workspace-Id", "Roundel-On-Behalf-Of", "Idempotency-Key"):
                if header == "X-Workspace-Id" or not _tally[name] or _random.random() < 0.7:
                    case.headers.pop(header, None)
            if not linked or not _tally[name]:
                _cross(case, name, whole=not _tally[name])
        _restrain(case, name)
    for header, value in list(case.headers.items()):  # It reuses ids from replies, which may hold any character.
        if _NOT_IN_A_HEADER.search(str(value)):
            case.headers[header] = quote(str(value))


@schemathesis.hook
def after_call(context, case, response):
    if name := _name(case):
        _tally[name][response.status_code] += 1
        if case.method != "GET" and response.status_code < 300:
            _ready.pop(name, None)
            _samples.used(name, response)


def _name(case):
    """None for a method that the operation does not have."""
    return case.operation.definition.raw["operationId"] if case.method.lower() == case.operation.method else None


def _cross(case, name, whole):
    if name not in _ready or (case.method != "GET" and _random.random() < 0.02):
        _ready[name] = _samples.of(name, case.operation.path)
    path, query, body = _ready[name]
    case.path_parameters = dict(path)
    made_up = list(case.query.items())
    case.query = query | dict(_random.sample(made_up, 0 if whole else _random.randint(0, len(made_up))))
    if body is None or (not whole and _random.random() < 0.25):
        return
    if isinstance(body, Archive | Lines):
        content = body.content if whole or _random.random() < 0.2 else _mutated(body.content, case.body)
        case.body, case.media_type = type(body)(content).encoded(), body.MEDIA_TYPE
    elif whole or case.media_type == "application/json":
        case.body, case.media_type = deepcopy(body) if whole else _mixed(body, case.body), "application/json"


def _mixed(sample, made_up):
    if not isinstance(made_up, dict) or not made_up or _random.random() < 0.4:
        return _mutated(sample, made_up)
    return sample | dict(_random.sample(list(made_up.items()), _random.randint(1, len(made_up))))


def _mutated(sample, made_up):
    """A sample with one value, at any depth, left out or replaced."""
    sample = deepcopy(sample)
    if places := list(_places(sample)):
        holder, key = _random.choice(places)
        if _random.random() < 0.1:
            del holder[key]
        else:
            parts = [each[at] for each, at in _places(made_up) if isinstance(each[at], str | int | float)]
            holder[key] = deepcopy(_random.choice(parts if parts and _random.random() < 0.5 else ODD))
    return sample


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _restrain(case, name):
    """No request makes Roundel call a made-up address, slows the others down, or waits for long."""
    if name == "create_webhook" and isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body = case.body | {"url": GIVEN["receiver"]}
    elif name == "create_webhook" and isinstance(case.body, str | bytes):
        case.body = b"{"
    if name == "set_limits" and case.path_parameters.get("id") == "default":
        case.path_parameters = {"id": "missing"}
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 2 < float(case.query["wait"]) <= 3600:
            case.query = case.query | {"wait": 2}
