"""`ApiCall`: a request to the HTTP API, with how to read its response. Both clients send these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx2
from pydantic import BaseModel, RootModel, ValidationError

from roundel.errors import ApiError
from roundel_contracts.base import Json
from roundel_contracts.problems import Problem
from roundel_values import digits

T = TypeVar("T", bound=BaseModel)

LONGEST_WAIT_SECONDS = 60.0
"""The most that the gateway allows for `?wait=`."""


@dataclass(frozen=True)
class ApiCall(Generic[T]):
    method: str
    path: str
    reply: type[T]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Json = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def repeatable(self) -> bool:
        """True if the request is idempotent, and so safe to retry."""
        return self.method in ("GET", "PUT") or "Idempotency-Key" in self.headers

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        query = {name: value for name, value in {**self.query, "after": after}.items() if value is not None}
        content = None if self.body is None else digits.dumps(self.body)
        headers = {"Content-Type": "application/json", **self.headers}
        return http.build_request(self.method, self.path, params=query, content=content, headers=headers)

    def read(self, response: httpx2.Response) -> T:
        raise_for_problem(response)
        if digits.TAB in response.content:
            return self.reply.model_validate(digits.decode_for_user(response.content))
        return self.reply.model_validate_json(response.content or b"null")


@dataclass(frozen=True)
class IdempotentCall(ApiCall[T]):
    """A POST that is idempotent even without an idempotency key."""

    @property
    def repeatable(self) -> bool:
        return True


@dataclass(frozen=True)
class ExactNumbersCall(ApiCall[T]):
    """A call whose response keeps each number's spelling, so that `10.50` can become that `Decimal`."""

    def read(self, response: httpx2.Response) -> T:
        raise_for_problem(response)
        return self.reply.model_validate(digits.decode(response.content))


@dataclass(frozen=True)
class DownloadCall(ApiCall[RootModel[bytes]]):
    """A call whose response is a file, and not JSON."""

    def read(self, response: httpx2.Response) -> RootModel[bytes]:
        raise_for_problem(response)
        return self.reply(response.content)


@dataclass(frozen=True)
class UploadCall(ApiCall[T]):
    """A call whose body is a file's bytes, and not JSON."""

    content_type: str = "application/octet-stream"

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        headers = {"Content-Type": self.content_type}
        return http.build_request(self.method, self.path, params=dict(self.query), content=self.body, headers=headers)


def raise_for_problem(response: httpx2.Response) -> None:
    if response.is_success:
        return
    try:
        problem = Problem.model_validate_json(response.content)
    except ValidationError:
        detail = f"{response.url.host} answered {response.status_code}, and not as Roundel does. Check the URL."
        problem = Problem(title=response.reason_phrase, status=response.status_code, code="http", detail=detail)
    raise ApiError(problem)


def path(collection: str, name: str, rest: str = "") -> str:
    return f"/v1/{collection}/{quote(name, safe='').replace('.', '%2E')}{rest}"


def idempotency_header(key: str | None = None) -> dict[str, str]:
    """The header that makes a POST safe to retry: with the caller's key, or a random one."""
    return {"Idempotency-Key": quote(key or uuid4().hex)}


def without_none(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}
