"""The users: they start, signal and cancel runs, decide reviews, follow events, and note what they did and saw."""

import json
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from roundel import ApiError, Client, RoundelError
from roundel_formats.archives import packed
from tests.chaos import long_lived
from tests.support.deployment import KEY, agent, call, script, team

SLOW = {"seconds": 0.4}  # So that a fault finds tools in the middle of their work.
CONFIGURATION = {
    "models": {
        "clerk": script(
            [call("echo"), call("send_email", **SLOW)],
            [call("refund", order="a", cents=500, **SLOW), call("pay", **SLOW)],
            "Done.",
            delay=0.2,
        ),
        "boss": script(
            [call("remember", content="The clerk is busy."), call("task", agent="clerk", prompt="Go")], "Done."
        ),
        "default": {"provider": "rules", "rules": [{"text": "Agreed.", "delay_seconds": 0.1}], "concurrency": 1000},
    },
    "permissions": {"tools": dict.fromkeys(("send_email", "pay", "upsert", "remember", "post.*", "book"), "allow")},
}
DEFINITIONS = [
    agent("clerk", name="clerk"),
    team(call("look", **SLOW), call("upsert", **SLOW), call("pay", **SLOW), strategy="parallel", name="fan"),
    team({"team": "fan"}, {"review": "Well?"}, {"agent": "clerk"}, name="desk"),
    agent("boss", name="boss", agents=["clerk"], memory={"required": False}),
    agent("default", tools=[], name="talker"),
    team(
        {"strategy": "debate", "rounds": 2, "members": [{"agent": "talker"}, {"agent": "talker"}]},
        {"plugin": "post", "action": "post", "args": {"url": "${input}"}, "for_each": [1, 2], "on_error": "continue"},
        name="office",
    ),
]
TARGETS = [*(each["name"] for each in DEFINITIONS), long_lived.WORKFLOW]
_MANIFEST = {"id": "post", "version": "1.0.0", "permissions": ["network"], "provides": {"actions": ["post"]}}
PLUGIN = {
    "plugin.json": json.dumps(_MANIFEST).encode(),
    "main.py": b"""
import time

def post(host, url):
    host.http("POST", f"{url}?key={host.idempotency_key}")
    time.sleep(0.4)
    return "posted"
""",
}
HOOKED = ("run.started", "run.succeeded", "run.failed", "run.cancelled")
TURN_SECONDS = 4


class Load:
    def __init__(self, roundel, seed, site):
        self._site = site
        self._roundel, self._chance = roundel, random.Random(seed)
        gateways = roundel.of("gateway") or roundel.of("dev")
        self._clients = [Client(gateway.url, KEY, retry_seconds=240) for gateway in gateways]
        self._starters, self._users = ThreadPoolExecutor(16), []
        self._offered, self._over = [], threading.Event()
        self.accepted = []
        self.ballots = defaultdict(list)
        """Each review's (decision, value) pairs that were sent, whether or not an answer came."""
        self.confirmed = {}
        """Each review's decision that got a 200."""
        self.seen_of_runs, self.seen_of_log = {}, [[] for _ in self._clients]
        self.crashes = []

    def ledger(self):
        """What the tools did, and the plugin, whose writes are requests to the site."""
        posts = [asked.query["key"] for asked in self._site.asked if asked.path == "/post"]
        return [*self._roundel.ledger(), *({"tool": "post.post", "key": key} for key in posts)]

    @property
    def hooked(self):
        """The ids of the events that the webhook was sent, in that order."""
        return [asked.headers["webhook-id"] for asked in self._site.asked if asked.path == "/hook"]

    @contextmanager
    def running(self):
        first = self._clients[0]
        first.plugins.enable(first.plugins.install(packed(PLUGIN), ["network"]).id)
        first.definitions.apply([*DEFINITIONS, long_lived.TRIGGERED])
        applied = self._roundel.cli("apply")
        assert applied.returncode == 0, applied.stderr
        first.webhooks.create(f"{self._site.url}/hook", HOOKED)
        first.schedules.create(**long_lived.SCHEDULE)
        for client, seen in zip(self._clients, self.seen_of_log, strict=True):
            self._spawn(self._review, client)
            self._spawn(lambda client=client, seen=seen: seen.extend(event.id for event in client.events()))
        try:
            yield
        finally:
            self._over.set()
            self._starters.shutdown(wait=False, cancel_futures=True)

    def offer(self, count):
        began = time.monotonic()
        for nth in range(count):
            plan = (self._chance.choice(self._clients), self._chance.choice(TARGETS), self._chance.random())
            self._offered.append(self._starters.submit(self._start, began + TURN_SECONDS * nth / count, *plan))

    def settle(self, seconds):
        """Until every run has ended and every subscriber has caught up, or no run has succeeded for so many seconds.

        A backlog may take any time to clear on a slow machine. The checker judges.
        """
        give_up = time.monotonic() + seconds
        while time.monotonic() < give_up and list(self._clients[0].schedules.list()):
            with suppress(ApiError):  # The last fault may still be felt, and the SDK does not repeat a deletion.
                self._clients[0].schedules.delete(long_lived.SCHEDULE["name"])

        def settled():
            runs = self._clients[0].runs
            if not all(each.done() for each in self._offered) or any(
                next(runs.list(status=s), None) for s in ("running", "waiting", "sleeping")
            ):
                return False
            counts = Counter(dict(self._roundel.sql("SELECT type, count(*) FROM roundel.events GROUP BY type")))
            if len(set(self.hooked)) < 2 * (len(self.accepted) + counts["schedule.fired"] + counts["run.cancelled"]):
                return False
            stored = counts.total()
            return all(len(seen) >= stored for seen in self.seen_of_log) and not any(
                user.is_alive() for user in self._users[2 * len(self._clients) :]
            )

        ended = 0
        while not settled() and time.monotonic() < give_up:
            time.sleep(1)
            before, ((ended,),) = (
                ended,
                self._roundel.sql("SELECT count(*) FROM roundel.runs WHERE status = 'succeeded'"),
            )
            give_up = time.monotonic() + seconds if ended > before else give_up
        self.crashes += [repr(each.exception()) for each in self._offered if each.done() and each.exception()]

    def _spawn(self, act, *arguments):
        def guarded():
            try:
                act(*arguments)
            except Exception as error:
                self.crashes += [] if self._over.is_set() else [repr(error)]

        self._users.append(threading.Thread(target=guarded, daemon=True))
        self._users[-1].start()

    def _start(self, at, client, target, fate):
        time.sleep(max(0, at - time.monotonic()))
        run = client.runs.start(target, f"{self._site.url}/post")
        self.accepted.append(run.id)
        for news in long_lived.NEWS if target == long_lived.WORKFLOW else ():
            client.signals.send("news", news, key=run.id)
        if fate < 0.1:
            seen = self.seen_of_runs[run.id] = []
            self._spawn(lambda: seen.extend(event.id for event in run.events()))
        elif fate > 0.9:
            time.sleep((fate - 0.9) * 15)
            with suppress(RoundelError):
                run.cancel()

    def _review(self, client):
        """There is one of these on each gateway, so their votes race."""

        def decide(review):
            decision, value = self._decision(review)
            self.ballots[review.id].append((decision, value))
            try:
                self.confirmed[review.id] = client.reviews.decide(review.id, decision, value=value).decision
            except RoundelError as error:
                if isinstance(error, ApiError) and error.status not in (409, 429, 503):
                    raise

        with ThreadPoolExecutor(4) as pool:
            while not self._over.wait(0.3):
                list(pool.map(decide, client.reviews.list(status="pending")))

    def _decision(self, review):
        if review.kind == "unknown_outcome":  # As a careful person would: look whether it happened.
            happened = any(entry["key"] == review.context["idempotency_key"] for entry in self.ledger())
            return "approve" if happened else "retry", None
        decision = self._chance.choices(["approve", "reject", "modify"], [6, 1, 2])[0]
        if decision == "modify" and (
            decision not in review.options or review.context.get("tool", "refund") != "refund"
        ):
            return "reject", None
        changed = review.context.get("arguments", {}) | {"cents": self._chance.randint(1, 499)}
        return decision, changed if decision == "modify" else None
