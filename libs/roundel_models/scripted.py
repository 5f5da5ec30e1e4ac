"""Two models for tests, which give the replies that `roundel.yaml` lists.

They have no memory, so any replica gives the same reply, before a restart or after.
"""

import asyncio

from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Prompt, ToolCall
from roundel_contracts.models import ModelConfig, ScriptedReply
from roundel_core.expressions.conditions import holds
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.provider import OnText, Reply


class Scripted:
    """Answers a conversation that has had N-1 replies, summarised or not, with the Nth reply of its script."""

    takes_attachments = True

    def __init__(self, config: ModelConfig) -> None:
        self._config = config

    @staticmethod
    def request(prompt: Prompt) -> Json:
        return prompt.model_dump(mode="json")

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        if prompt.purpose != "turn":
            raise ModelError(ErrorClass.SCRIPT, f"This model writes no {prompt.purpose}.", advice="")
        messages = prompt.messages
        turn = list(map(type, messages)).count(AssistantMessage) + getattr(messages[0], "replies", 0)
        reply = self._reply(prompt, turn)
        if reply.delay_seconds:
            await asyncio.sleep(reply.delay_seconds)
        if reply.text:
            on_text(reply.text)
        calls = tuple(
            ToolCall(id=f"call_{turn + 1}_{nth}", name=call.name, arguments=call.arguments)
            for nth, call in enumerate(reply.tool_calls, 1)
        )
        return Reply(AssistantMessage(text=reply.text, tool_calls=calls), None)

    def _reply(self, prompt: Prompt, turn: int) -> ScriptedReply:
        script = self._config.script
        if reply := script[turn] if turn < len(script) else self._config.after_script:
            return reply
        raise ModelError(
            ErrorClass.SCRIPT, f"The script has {len(script)} replies, and reply {turn + 1} was asked for."
        )


class Rules(Scripted):
    """Answers with the first rule whose condition holds."""

    def _reply(self, prompt: Prompt, turn: int) -> ScriptedReply:
        first, last = (prompt.messages[index].model_dump(mode="json") for index in (0, -1))
        seen = {"system": prompt.system, "first": first, "last": last, "replies": turn}
        for rule in self._config.rules:
            if holds(rule.when, seen):
                return rule
        raise ModelError(ErrorClass.SCRIPT, f"No rule fits a conversation whose last message is the {last['role']}'s.")
