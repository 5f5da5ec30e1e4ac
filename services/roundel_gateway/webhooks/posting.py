"""One attempt to deliver one event, signed as Standard Webhooks describes."""

import hmac
import re
from base64 import b64decode, b64encode
from time import time
from typing import TYPE_CHECKING, NamedTuple

from roundel_contracts.records import Record

if TYPE_CHECKING:
    from roundel_outbound import Guard

SECRET_PREFIX = "whsec_"
ANSWER_SECONDS = 15


class Outcome(NamedTuple):
    status: int | None = None
    error: str | None = None
    """None if it was delivered. It quotes nothing of the answer, which could echo the event."""
    retry_after: int = 0


async def post(guard: "Guard", url: str, secret: str, record: Record) -> Outcome:
    from roundel_outbound import Forbidden, Unanswered, Unreachable, fetch

    body = record.cloudevent()
    headers = {"Content-Type": "application/cloudevents+json", **_signed(secret, record.id, body)}
    try:
        answer = await fetch(
            guard, "POST", url, headers=headers, body=body, seconds=ANSWER_SECONDS, max_bytes=0, follow_redirects=False
        )
    except (Forbidden, Unreachable) as error:
        return Outcome(error=str(error))
    except Unanswered:
        return Outcome(error=f"The answer was broken, or did not come within {ANSWER_SECONDS} s.")
    if 200 <= answer.status < 300:
        return Outcome(answer.status)
    redirected = " Redirects are not followed." if 300 <= answer.status < 400 else ""
    asked = re.fullmatch(r"[0-9]{1,9}", answer.headers.get("retry-after", ""))
    return Outcome(answer.status, f"The endpoint answered {answer.status}.{redirected}", int(asked[0]) if asked else 0)


def _signed(secret: str, id: str, body: bytes) -> dict[str, str]:
    """Anew for each attempt, since a receiver refuses an old timestamp."""
    stamp = str(int(time()))
    signature = hmac.digest(b64decode(secret.removeprefix(SECRET_PREFIX)), f"{id}.{stamp}.".encode() + body, "sha256")
    return {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": f"v1,{b64encode(signature).decode()}"}
