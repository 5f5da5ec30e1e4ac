"""A model for tests, which gives the replies that `roundel.yaml` lists."""

import asyncio
from operator import countOf

from roundel_contracts.configuration import ModelConfig
from roundel_contracts.conversation import AssistantMessage, Prompt, ToolCall, Usage
from roundel_models.provider import ModelError, Reply

_FREE = Usage()


class Scripted:
    """It has no memory, so any replica gives the same reply, before a restart or after."""

    def __init__(self, config: ModelConfig) -> None:
        self._script = config.script

    async def complete(self, prompt: Prompt) -> Reply:
        turn = countOf(map(type, prompt.messages), AssistantMessage)
        if turn >= len(self._script):
            message = f"The script has {len(self._script)} replies, and reply {turn + 1} was asked for. Add one."
            raise ModelError("script_exhausted", message)
        reply = self._script[turn]
        if reply.delay_seconds:
            await asyncio.sleep(reply.delay_seconds)
        calls = tuple(
            ToolCall(id=f"call_{turn + 1}_{nth}", name=call.name, arguments=call.arguments)
            for nth, call in enumerate(reply.tool_calls, 1)
        )
        return Reply(AssistantMessage(text=reply.text, tool_calls=calls), _FREE)
