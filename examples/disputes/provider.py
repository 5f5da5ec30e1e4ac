"""Plays the payment provider: it signs an event as Stripe does, and sends it to a hook.

python provider.py dispute ch_desk 64900
python provider.py settle re_desk
"""

import hmac
import json
import os
import sys
import time

import httpx2

from roundel import Client


def dispute(url: str, charge: str, cents: int | str, event: str = "") -> httpx2.Response:
    case = {
        "id": charge.replace("ch_", "dp_"),
        "charge": charge,
        "amount": int(cents),
        "reason": "product_not_received",
    }
    return _deliver(f"{url}/v1/hooks/disputes", event or f"evt_{charge}", "charge.dispute.created", case)


def settle(url: str, refund: str, status: str = "succeeded", event: str = "") -> httpx2.Response:
    ended = {"id": refund, "status": status}
    return _deliver(f"{url}/v1/hooks/refunds", event or f"evt_{refund}", "refund.updated", ended)


def _deliver(hook: str, id: str, type: str, subject: dict) -> httpx2.Response:
    body, now = json.dumps({"id": id, "type": type, "data": {"object": subject}}), int(time.time())
    signature = hmac.new(os.environ["STRIPE_WEBHOOK_SECRET"].encode(), f"{now}.{body}".encode(), "sha256").hexdigest()
    headers = {"Stripe-Signature": f"t={now},v1={signature}", "Content-Type": "application/json"}
    return httpx2.post(hook, content=body, headers=headers)


if __name__ == "__main__":
    answer = {"dispute": dispute, "settle": settle}[sys.argv[1]](Client().url, *sys.argv[2:])
    print(answer.status_code, answer.text)
