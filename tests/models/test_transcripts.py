"""A conversation's encoding is kept between calls. It never changes what is sent, and is let go in time."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from roundel_contracts.attachments import Attachment
from roundel_contracts.conversation import AssistantMessage, Opaque, Prompt, ToolCall, ToolMessage, UserMessage
from roundel_contracts.models import ModelSettings
from roundel_core.agent.conversation import Conversation, History, Preamble
from roundel_models.anthropic import Anthropic
from roundel_models.clouds import Bedrock
from roundel_models.errors import ModelError
from roundel_models.openai import OpenAI
from roundel_models.openai_compatible import OpenAICompatible
from roundel_models.wire import transcript as transcript_module
from roundel_models.wire.transcript import Transcript, with_transcript
from roundel_orchestrator.effects import transcripts as transcripts_module
from roundel_orchestrator.effects.transcripts import Transcripts
from roundel_values.digits import encode, number
from tests.support.adapters import HELLO, Adapter, each_format, fake, results, tool
from tests.support.fake_models import Says

ADAPTERS = {"anthropic": Anthropic, "bedrock": Bedrock, "openai": OpenAI, "openai-compatible": OpenAICompatible}
TOOLS = [(), (tool("add"),), (tool("add", **{"a b": {"type": "number"}}),)]
IMAGE = Attachment(type="image", url="data:image/png;base64,AAAA")
PDF_AT_A_URL = Attachment(type="file", url="https://example.com/a.pdf")
"""Chat Completions refuses it, in the middle of the encoding."""

texts = st.sampled_from(["", " ", "Hi", 'é"\n\x00', "redacted:email:0123456789abcdef"])
ids = st.sampled_from(["", "1", "2", "functions.add:0"])
amounts = st.sampled_from([1, 1.0, True, number("1.00")])
"""All equal, and each written in its own way."""
arguments = st.builds(lambda amount: {"a b": amount}, amounts) | st.just('{"n')
calls = st.lists(st.builds(ToolCall, id=ids, name=st.sampled_from(["add", "a.b"]), arguments=arguments), max_size=2)
files = st.sampled_from([(), (), (), (IMAGE,), (PDF_AT_A_URL,)])
CHANGES = {
    "provider": list(ADAPTERS),
    "model": ["m", "gemini", "deepseek-chat"],
    "system": ["", "Be brief."],
    "tools": TOOLS,
    "options": [{}, {"system": "More."}, {"messages": [{"role": "user", "content": "Last."}]}, {"input": None}],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(transcript_module, "_BLOCK_BYTES", 500)


class Conversing(RuleBasedStateMachine):
    """One transcript goes through all that can happen to a conversation, and is held against a new one each time."""

    def __init__(self, provider):
        super().__init__()
        self.transcript, self.messages = Transcript(), [HELLO]
        self.now = {name: choices[0] for name, choices in CHANGES.items()} | {"provider": provider, "tools": TOOLS[1]}

    def prompt(self):
        now = dict(self.now)
        parts = {name: now.pop(name) for name in ("system", "tools")}
        return Prompt(model="m", settings=ModelSettings(**now), messages=tuple(self.messages), **parts)

    def send(self, transcript):
        """The bytes, with all else that the answer is read by."""
        try:
            body = ADAPTERS[self.now["provider"]].request(with_transcript(self.prompt(), transcript))
        except ModelError as error:
            return str(error)
        content = b"".join(transcript.encode(body))
        assert content == encode(body, lead=b"")
        return content, transcript.call_ids, transcript.seal(*transcript.latest)

    @rule(text=texts, calls=calls, reasons=st.booleans())
    def the_model_replies(self, text, calls, reasons):
        opaque = self.reasoning(text, calls) if reasons else None
        self.messages.append(AssistantMessage(text=text, tool_calls=tuple(calls), opaque=opaque))

    def reasoning(self, text, calls):
        thought, provider = {"type": "thinking", "thinking": "Hm.", "signature": "s"}, self.now["provider"]
        layout = [{"keep": thought}, {"chars": len(text)}, *[{"call": True}] * len(calls)]
        blocks, fresh = [thought, *[{"type": "text", "text": text}] * bool(text.strip())], Transcript()
        self.send(fresh)
        data = {"openai": layout, "openai-compatible": {"message": {"reasoning_content": "Hm."}}}
        sealed = {"layout": layout, "seal": fresh.seal(*fresh.latest, blocks)}
        return Opaque(provider=provider, model=self.now["model"], data=data.get(provider, sealed))

    @rule(id=ids, text=texts, failed=st.booleans(), files=files)
    def a_tool_answers(self, id, text, failed, files):
        self.messages.append(ToolMessage(call_id=id, text=text, is_error=failed, attachments=files))

    @rule(text=texts, files=files)
    def a_person_steers(self, text, files):
        self.messages.append(UserMessage(text=text, attachments=files))

    @rule(kept=st.integers(1, 4))
    def it_is_compressed(self, kept):
        self.messages = [UserMessage(text="In short."), *self.messages[-kept:]]

    @rule(kept=st.integers(1, 4))
    def it_goes_back(self, kept):
        del self.messages[kept:]

    @rule(nth=st.integers(0, 9), text=st.none() | texts, amount=amounts)
    def a_message_is_clipped_or_redacted(self, nth, text, amount):
        message = self.messages[nth := nth % len(self.messages)]
        changed = {"text": message.text if text is None else text}
        if message.role == "assistant":
            edit = {"arguments": {"a b": amount}}
            changed["tool_calls"] = tuple(call.model_copy(update=edit) for call in message.tool_calls)
        self.messages[nth] = message.model_copy(update=changed)

    @rule(change=st.sampled_from([{name: choice} for name, choices in CHANGES.items() for choice in choices]))
    def something_else_changes(self, change):
        self.now |= change

    @invariant()
    def the_same_is_sent(self):
        assert self.send(self.transcript) == self.send(Transcript())


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-compatible"])
def test_whatever_happens_the_bytes_are_those_of_a_fresh_encoding(provider):
    options = settings(max_examples=40, stateful_step_count=30, deadline=None)
    run_state_machine_as_test(lambda: Conversing(provider), settings=options)


@each_format
async def test_a_call_encodes_only_what_is_new_and_its_reasoning_goes_back(format, monkeypatch):
    sizes, transcript, history = [], Transcript(), (HELLO,)

    def counted(value, **options):
        sizes[-1] += len(content := encode(value, **options))
        return content

    monkeypatch.setattr(transcript_module, "encode", counted)
    with fake(format, Says("Adding.", [("add", {"n": 1})], signed=True)) as server:
        adapter = Adapter(server.config())
        for _ in range(12):
            sizes.append(0)
            prompt = adapter.prompt(tools=TOOLS[1]).model_copy(update={"messages": history})
            message = (
                await adapter.provider.complete(with_transcript(prompt, transcript), adapter.pieces.append)
            ).message
            assert server.requests[-1].body == adapter.provider.request(prompt)
            history = (*history, message, *results(message))
    assert [turn.signed for turn in server.requests[-1].messages if turn.role == "assistant"] == [True] * 11
    assert sizes[-1] < 1.1 * sizes[2] < len(json.dumps(server.requests[-1].body)) / 2


def test_another_provider_sees_only_the_prompt():
    prompt = Prompt(model="m", settings=ModelSettings(provider="own"), system="", messages=(HELLO,), tools=())
    assert with_transcript(prompt).to_bytes() == prompt.to_bytes()


def conversation(text="Hi", files=()):
    return Conversation.begin(Preamble(), History(), UserMessage(text=text, attachments=files))


@pytest.mark.parametrize(
    ("status", "ended", "kept"),
    [("running", False, "ab"), ("running", True, "b"), ("waiting", False, ""), ("succeeded", True, "")],
)
async def test_a_transcript_goes_when_its_step_ends_or_its_run_waits(status, ended, kept):
    transcripts = Transcripts()
    before = {step: transcripts.for_call("run", step, conversation()) for step in "ab"}
    other = transcripts.for_call("other", "a", conversation())
    steps = {"a": SimpleNamespace(ended=ended)}
    run = SimpleNamespace(id="run", progress=SimpleNamespace(status=status), steps=steps)
    transcripts.on_commit(None, run, [SimpleNamespace(step="a")])
    assert [step for step in "ab" if transcripts.for_call("run", step, conversation()) is before[step]] == list(kept)
    assert transcripts.for_call("other", "a", conversation()) is other not in before.values()


async def test_transcripts_are_bounded_hold_no_files_and_expire(monkeypatch):
    monkeypatch.setattr(transcripts_module, "MAX_BYTES", 10_000)
    monkeypatch.setattr(transcripts_module, "UNUSED_SECONDS", 0)
    transcripts, large = Transcripts(), conversation("x" * 6000)
    assert transcripts.for_call("with files", "a", conversation(files=(IMAGE,))) is None
    assert transcripts.for_call("first", "a", large) is transcripts.for_call("first", "a", large) is not None
    assert transcripts.for_call("second", "a", large) is None
    async with asyncio.timeout(30):
        while transcripts.for_call("second", "a", large) is None:
            await asyncio.sleep(0)
