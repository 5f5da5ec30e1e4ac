"""Models as the clouds sell them: Azure OpenAI, Claude on Amazon Bedrock, and Claude or Gemini on Vertex AI."""

from functools import partial

from roundel_contracts.base import Json
from roundel_contracts.conversation import Prompt
from roundel_contracts.models import ModelConfig
from roundel_models.anthropic import Anthropic
from roundel_models.openai import OpenAI
from roundel_models.openai_compatible import OpenAICompatible
from roundel_models.provider import OnText, Reply
from roundel_models.wire import cloud_clients
from roundel_models.wire.access import cloud_access
from roundel_models.wire.endpoint import ModelEndpoint


class AzureOpenAI(OpenAI):
    def __init__(self, config: ModelConfig) -> None:
        access = cloud_access(config, "AZURE_OPENAI_API_KEY")
        self._server = ModelEndpoint(access, "/responses", config.silence_seconds, cloud_clients.azure)


class _ResoldClaude(Anthropic):
    @staticmethod
    def _adapted(body: Json) -> Json:
        """Move `cache_control` to the last block, since Bedrock and Vertex refuse it on the request."""
        if (mark := body.get("cache_control")) is None:
            return body
        *earlier, last = body["messages"]
        content = [*last["content"][:-1], last["content"][-1] | {"cache_control": mark}]
        rest = {key: value for key, value in body.items() if key != "cache_control"}
        return rest | {"messages": [*earlier, last | {"content": content}]}


class Bedrock(_ResoldClaude):
    def __init__(self, config: ModelConfig) -> None:
        access, sdk = cloud_access(config, "AWS_BEARER_TOKEN_BEDROCK"), partial(cloud_clients.bedrock, config)
        self._server = ModelEndpoint(access, "/v1/messages", config.silence_seconds, sdk)


class _VertexClaude(_ResoldClaude):
    def __init__(self, config: ModelConfig) -> None:
        sdk = partial(cloud_clients.vertex_messages, config)
        self._server = ModelEndpoint(cloud_access(config), "/v1/messages", config.silence_seconds, sdk)


class _VertexChat(OpenAICompatible):
    def __init__(self, config: ModelConfig) -> None:
        sdk = partial(cloud_clients.vertex_chat, config)
        self._server = ModelEndpoint(cloud_access(config), "/chat/completions", config.silence_seconds, sdk)

    @staticmethod
    def request(prompt: Prompt) -> Json:
        """Build the request, with the model's publisher before its name, as Vertex requires."""
        body = OpenAICompatible.request(prompt)
        return body if "/" in body["model"] else body | {"model": f"google/{body['model']}"}


class Vertex:
    """Vertex AI, where Claude uses the Messages API and every other model uses Chat Completions."""

    takes_attachments = True

    def __init__(self, config: ModelConfig) -> None:
        self._adapter = _on_vertex(config.model)(config)

    @staticmethod
    def request(prompt: Prompt) -> Json:
        return _on_vertex(prompt.settings.model).request(prompt)

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        return await self._adapter.complete(prompt, on_text)


def _on_vertex(model: str | None) -> type[_VertexClaude | _VertexChat]:
    return _VertexClaude if (model or "").startswith("claude") else _VertexChat
