"""HTTP to addresses that someone other than the operator chose, such as a model."""

from roundel_outbound.addresses import Forbidden, Guard, Resolver, Unreachable, is_public
from roundel_outbound.fetching import Fetched, Unanswered, destination_of, fetch

__all__ = [
    "Fetched",
    "Forbidden",
    "Guard",
    "Resolver",
    "Unanswered",
    "Unreachable",
    "destination_of",
    "fetch",
    "is_public",
]
