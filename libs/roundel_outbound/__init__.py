"""An HTTP client with SSRF protection, for URLs that someone other than the operator chose, such as a model."""

from roundel_outbound.addresses import AddressGuard, HostUnreachable, Resolver, UrlForbidden, is_public
from roundel_outbound.client import FetchResult, ResponseError, destination_of, fetch

__all__ = [
    "AddressGuard",
    "FetchResult",
    "HostUnreachable",
    "Resolver",
    "ResponseError",
    "UrlForbidden",
    "destination_of",
    "fetch",
    "is_public",
]
