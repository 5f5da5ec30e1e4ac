"""Searches the web through the back end that the operator has set up."""

import html
import os
import re
from functools import partial
from typing import Annotated, Literal
from urllib.parse import urlencode, urlsplit

from pydantic import BaseModel, Field, ValidationError

from roundel.tools import ToolContext, ToolError, tool
from roundel_contracts.built_in_tools import WebSearchConfig
from roundel_outbound import AddressGuard, FetchResult, HostUnreachable, ResponseError, UrlForbidden, fetch
from roundel_tools.builtin.breakers import call_with_breaker
from roundel_tools.pipeline.environment import environment_of

BRAVE = "https://api.search.brave.com/res/v1"

_TAG = re.compile(r"</?(?:strong|b|em)>")
_SNIPPET_CHARS = 1000
_ADVICE = {
    ("searxng", 403): "The operator must add `json` to `search.formats` in its settings.yml.",
    ("searxng", 429): "Try again later, or have the operator let Roundel past its limiter.",
    ("brave", 429): "Try again later: the plan's rate or quota is used up.",
}


class _Hit(BaseModel):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None


class _Hits(BaseModel):
    results: list[_Hit]
    unresponsive_engines: list[list[object]] = []


class _Brave(BaseModel):
    type: Literal["search"]
    web: _Hits = _Hits(results=[])


@tool(effect="read")
async def web_search(
    ctx: ToolContext,
    query: Annotated[str, Field(min_length=1, max_length=400)],
    limit: Annotated[int, Field(ge=1, le=20, description="The most results to give.")] = 8,
) -> list[dict[str, str]]:
    """Search the web. Gives the title, URL and a snippet of each result."""
    configuration = environment_of(ctx).configuration
    if (config := configuration.web_search) is None:
        raise ToolError(
            "No search back end is set up. The operator can add to roundel.yaml either "
            "`web_search: {backend: searxng, base_url: URL}` or `web_search: {backend: brave, api_key_env: NAME}`."
        )
    url, headers = _request(config, query, limit)
    try:
        server = urlsplit(url).netloc.rpartition("@")[2]
        guard = AddressGuard([server])  # The operator named it, so it may be private.
        ask = partial(fetch, guard, "GET", url, headers=headers, seconds=configuration.http.timeout_seconds)
        answer = await call_with_breaker(server, config.breaker, ask)
    except (UrlForbidden, HostUnreachable, ResponseError, ValueError) as error:
        raise ToolError(f"The search failed. {error}") from None
    return [
        {"title": _plain_text(hit.title), "url": hit.url, "snippet": _plain_text(hit.content or hit.description)}
        for hit in _hits(config, answer)
        if hit.url
    ][:limit]


def _request(config: WebSearchConfig, query: str, limit: int) -> tuple[str, dict[str, str]]:
    key = os.environ.get(config.api_key_env, "").strip() if config.api_key_env else None
    if key == "":
        raise ToolError(f"{config.api_key_env} is not set where the tools service runs. Export it, or put it in .env.")
    base, headers = (config.base_url or BRAVE).rstrip("/"), {"Accept": "application/json"}
    if config.backend == "brave":
        url = f"{base.removesuffix('/web/search')}/web/search?{urlencode({'q': query, 'count': limit})}"
        return url, headers | {"X-Subscription-Token": key or ""}
    url = f"{base.removesuffix('/search')}/search?{urlencode({'q': query, 'format': 'json'})}"
    return url, headers | ({"Authorization": f"Bearer {key}"} if key else {})


def _hits(config: WebSearchConfig, answer: FetchResult) -> list[_Hit]:
    """Parse the back end's results. A failure raises, and is never reported as an empty list."""
    check = "The operator should check `web_search` in roundel.yaml, and its key."
    if answer.status != 200:
        advice = _ADVICE.get((config.backend, answer.status), "Try again later." if answer.status >= 500 else check)
        raise ToolError(f"{config.backend} answered with status {answer.status}. {advice}")
    try:
        brave = config.backend == "brave"
        found = _Brave.model_validate_json(answer.body).web if brave else _Hits.model_validate_json(answer.body)
    except ValidationError:
        raise ToolError(f"What came back is not {config.backend}'s list of results. {check}") from None
    if found.unresponsive_engines and not found.results:
        failed = "; ".join(": ".join(map(str, engine)) for engine in found.unresponsive_engines)
        raise ToolError(f"Nothing was found, but some search engines failed ({failed}). Try again later.")
    return found.results


def _plain_text(text: str | None) -> str:
    return html.unescape(_TAG.sub("", text or ""))[:_SNIPPET_CHARS]
