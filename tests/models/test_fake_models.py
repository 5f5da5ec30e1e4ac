"""The adapters' tests prove something only if the fakes refuse what the providers do."""

import json

import httpx2
import pytest

from tests.support.adapters import HELLO, Adapter, each_format, fake, results, tool
from tests.support.fake_models import Says


def unpaired(body):
    body.get("messages", body.get("input")).pop()
    body.get("messages", body.get("input")).append({"role": "user", "content": "Well?"})
    return json.dumps(body)


SPOILED = {
    "an unanswered call": unpaired,
    "a bad name": lambda body: json.dumps(body).replace('"add"', '"a.dd"'),
    "altered reasoning": lambda body: json.dumps(body).replace("Hm.", "Ha.").replace("Thinking of", "Dreaming of"),
    "a prompt over the window": lambda body: json.dumps(body).replace("Done", "word " * 2000),
}


async def statuses(format, spoil):
    """The statuses of a good request, and of the same one spoiled."""
    with fake(format, Says(calls=[("add", {})], signed=True), window=1000) as server:
        adapter, tools = Adapter(server.config()), [tool("add")]
        message = (await adapter.ask(tools=tools)).message
        body = adapter.provider.request(adapter.prompt(HELLO, message, *results(message), tools=tools))
        url, headers = server.url + server.wire.PATH, {"anthropic-version": "any"}
        return [httpx2.post(url, content=each, headers=headers).status_code for each in (json.dumps(body), spoil(body))]


@each_format
@pytest.mark.parametrize("spoil", SPOILED.values(), ids=SPOILED)
async def test_a_fake_refuses_what_its_provider_does(format, spoil):
    assert await statuses(format, spoil) == [200, 400]


async def test_thinking_is_refused_after_a_prefix_that_has_changed():
    assert await statuses("anthropic", lambda body: json.dumps(body).replace("Hello", "Howdy")) == [200, 400]
