"""The words of a notice, in Markdown. What users and models wrote is made inert, whichever service shows it."""

import re
from itertools import islice
from typing import NamedTuple

from roundel_contracts.reviews import Review
from roundel_values.json_values import as_text, shorten
from roundel_values.masking import mask

_DETAILS = 8

_MARKUP = re.compile(r"[@<>&\[\]{}*`~|#^\\]|(?<![^\W_])_|_(?![^\W_])|:(?! |$)(?!(?<=\d:)\d)")
"""What begins a mention, a tag, a link, an emoji or emphasis in some service. `a_b`, `a: b` and `9:30` begin none."""
_DOT_OF_A_DOMAIN = re.compile(r"[.\u3002\uff0e\uff61](?=[^\W\d_])")
_TO_FULL_WIDTH = 0xFEE0


class Notice(NamedTuple):
    title: str
    body: str


def notice_of(review: Review, link: str, *, is_reminder: bool) -> Notice:
    """The link comes before the details, since some services cut a message off at 1,000 characters."""
    policy, deadline = review.policy, review.expires_at
    until = f"{deadline:%Y-%m-%d %H:%M} UTC, when it will {policy.on_timeout}" if deadline else "no time limit"
    subject = review.context.get("tool") or review.step
    lines = [
        f"Question: {inert(mask(review.message), 300)}",
        f"Asked by: {inert(review.requested_by, 100)}",
        f"Open until: {until}",
        *([f"Votes: {len(review.votes)} of {policy.quorum}"] if policy.quorum > 1 else []),
        f"Decide: [{link}]({link})",
    ]
    if isinstance(arguments := mask(review.context.get("arguments")), dict):
        shown = islice(arguments.items(), _DETAILS)
        lines += [f"Argument {inert(name, 40)}: {inert(as_text(value), 100)}" for name, value in shown]
        lines += [f"And {len(arguments) - _DETAILS} more arguments."] * (len(arguments) > _DETAILS)
    return Notice(f"{'Reminder' if is_reminder else 'Review'}: {inert(subject, 80)}", "\n\n".join(lines))


def inert(text: str, most: int) -> str:
    """One line, with look-alikes in the place of markup. No escape would do: each service has its own, or none."""
    line = " ".join("".join(each if each.isprintable() else " " for each in shorten(text, most)).split())
    line = _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), line)
    return _DOT_OF_A_DOMAIN.sub("\N{ONE DOT LEADER}", line)
