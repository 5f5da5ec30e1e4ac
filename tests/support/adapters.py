"""Asking a provider's adapter directly, with no pool in between."""

from importlib.metadata import entry_points

import pytest

from roundel_contracts.conversation import Prompt, ToolMessage, ToolSpec, UserMessage
from roundel_contracts.models import ModelConfig, ModelSettings
from roundel_models.errors import ModelError
from tests.support.fake_models import FORMATS, FakeModel

each_format = pytest.mark.parametrize("format", FORMATS)
HELLO = UserMessage(text="Hello")


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return ToolSpec(name=name, description=f"Does {name}.", parameters=parameters, effect="read")


def results(message):
    return [ToolMessage(call_id=call.id, text="Done") for call in message.tool_calls]


def fake(format, *answers, **options):
    """A fake model that gives these answers in turn, and then the last again."""
    server = FakeModel(format, lambda request: answers[min(len(server.requests), len(answers)) - 1], **options)
    return server


class Adapter:
    def __init__(self, config):
        self.config = ModelConfig(**config)
        self.provider = entry_points(group="roundel.providers")[self.config.provider].load()(self.config)
        self.pieces = []

    def prompt(self, *messages, system="Be brief.", tools=(), schema=None, json_mode=True):
        keys = {"provider", "model", "max_output_tokens", "caching", "options"}
        settings = ModelSettings(**self.config.model_dump(include=keys), json_mode=json_mode)
        parts = {"system": system, "messages": messages or (HELLO,), "tools": tuple(tools), "output_schema": schema}
        # As it comes back from the log.
        stored = Prompt(model="m", settings=settings, **parts)
        return stored.model_copy(update={"messages": tuple(type(m).from_bytes(m.to_bytes()) for m in stored.messages)})

    async def ask(self, *messages, **more):
        return await self.provider.complete(self.prompt(*messages, **more), self.pieces.append)

    async def failure(self, *messages, **more):
        with pytest.raises(ModelError) as caught:
            await self.ask(*messages, **more)
        return caught.value


async def reply_to(format, answer, **config):
    with fake(format, answer) as server:
        return await Adapter(server.config(**config)).ask()


async def failure_of(format, answer, **config):
    with fake(format, answer) as server:
        error = await Adapter(server.config(**config)).failure()
    assert len(server.requests) == 1
    return error
