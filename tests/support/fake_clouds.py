"""Azure OpenAI, Bedrock and Vertex on loopback: a fake model behind the cloud's own paths, keys and framing."""

import base64
import json
import struct
import time
import zlib
from urllib.parse import unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.fake_exchange import Raw, Refuses, demand
from tests.support.fake_models import FakeModel, _Handler

CLOUD_KEY, ENTRA_TOKEN = "the-key-of-the-cloud", "a-token-from-entra"
AWS = Credentials("AKIAFAKE", "a-secret-for-signing", "a-token-of-a-session")
_VERTEX = "/v1/projects/shop-1/locations/europe-west1"
CLOUDS = {
    "azure": ("azure-openai", "openai", "gpt-6-luna"),
    "bedrock": ("bedrock", "anthropic", "eu.anthropic.claude-sonnet-5-5"),
    "vertex claude": ("vertex", "anthropic", "claude-sonnet-5-5"),
    "vertex gemini": ("vertex", "openai-compatible", "gemini-3.8-flash"),
}
"""The provider, the wire format and a model."""


class FakeCloud(FakeModel):
    """`accepts` says whether a bearer token other than `CLOUD_KEY` is good."""

    def __init__(self, cloud, answer, accepts=ENTRA_TOKEN.__eq__):
        self.provider, format, model = CLOUDS[cloud]
        super().__init__(format, answer, model=model)
        self.RequestHandlerClass, self.accepts = _CloudHandler, accepts
        self.origin = f"http://127.0.0.1:{self.server_port}"

    def config(self, **more):
        place = {
            "azure-openai": {"base_url": self.origin + "/"},
            "bedrock": {"base_url": self.origin, "region": "eu-west-1"},
            "vertex": {"base_url": self.origin + "/v1", "region": "europe-west1", "project": "shop-1"},
        }
        return {"provider": self.provider, "model": self.model, **place[self.provider], **more}


class _CloudHandler(_Handler):
    def do_GET(self):  # noqa: N802
        """The managed identity of an Azure App Service."""
        assert "resource=https://cognitiveservices.azure.com" in unquote(self.path)
        token = {"access_token": ENTRA_TOKEN, "expires_on": str(int(time.time()) + 86400), "token_type": "Bearer"}
        self._send(Raw([json.dumps(token).encode()], 200, "application/json"))

    def _admit(self, body):
        server, model = self.server, self.server.model
        said = self.headers.get("api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if said.startswith("AWS4-HMAC-SHA256"):
            self._check_signature(said, body)
        else:
            demand(said == CLOUD_KEY or server.accepts(said), f"These credentials are not valid: {said}", 401)
        paths = {
            ("azure-openai", "openai"): "/openai/v1/responses?api-version=v1",
            ("bedrock", "anthropic"): f"/model/{model}/invoke-with-response-stream",
            ("vertex", "anthropic"): f"{_VERTEX}/publishers/anthropic/models/{model}:streamRawPredict",
            ("vertex", "openai-compatible"): f"{_VERTEX}/endpoints/openapi/chat/completions",
        }
        demand(unquote(self.path) == paths[server.provider, server.format], f"No such path: {self.path}", 404)
        headers = self.headers
        if server.format == "anthropic":
            extra = {"model", "cache_control", *(["stream"] if server.provider == "bedrock" else [])} & set(body)
            demand(not extra, f"{extra}: Extra inputs are not permitted")
            headers = {"anthropic-version": body.get("anthropic_version")}
        elif server.provider == "vertex":
            demand(body["model"] == f"google/{model}", "Malformed publisher model, expected '<publisher>/<model>'.")
        return server.wire.read(body | {"model": model}, headers)

    def _check_signature(self, authorization, body):
        signed = authorization.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
        request = AWSRequest("POST", self.server.origin + self.path, {n: self.headers[n] for n in signed}, content)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = SigV4Auth(AWS, "bedrock", "eu-west-1")
        canonical = signer.canonical_request(request)
        right = signer.signature(signer.string_to_sign(request, canonical), request)
        demand(authorization.endswith(right), f"The signature does not match. It should have been of {canonical}", 403)

    def _refuse(self, refusal):
        if self.server.provider != "bedrock":
            return super()._refuse(refusal)
        return self._send(Raw([json.dumps({"message": refusal.message}).encode()], refusal.status, "application/json"))

    def _send(self, raw, headers=None, source=None):
        if self.server.provider == "bedrock" and raw.content_type == "text/event-stream":
            raw = Raw(map(_frame, raw.chunks), content_type="application/vnd.amazon.eventstream")
        super()._send(raw, headers, source)


def _frame(event):
    """A message of AWS's binary event stream. A `Refuses` becomes an exception, whose type is its code."""
    if isinstance(event, Refuses):
        names, payload = {":message-type": "exception", ":exception-type": event.code}, {"message": event.message}
    else:
        names = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    content = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + content
    return message + struct.pack(">I", zlib.crc32(message))
