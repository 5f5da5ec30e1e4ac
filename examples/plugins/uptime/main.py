from hashlib import sha256
from time import monotonic

from roundel.plugin import Host, HostError, Skip


def probe(url: str, host: Host) -> dict:
    began = monotonic()
    try:
        status = host.http("GET", url).status
    except HostError as error:
        return {"url": url, "up": False, "why": str(error)}
    return {"url": url, "up": status < 400, "why": f"HTTP {status}", "ms": round((monotonic() - began) * 1000)}


def watch(url: str, host: Host) -> dict:
    key = sha256(url.encode()).hexdigest()
    last, now = host.get(key), probe(url, host)
    if last and last["call"] == host.idempotency_key:  # This call is being tried again: tell the same news.
        return last["news"]
    if last and last["news"]["up"] == now["up"]:
        raise Skip(f"{url} is still {'up' if now['up'] else 'down'}.")
    host.put(key, {"call": host.idempotency_key, "news": now})
    return now
