"""A2A, with the JavaScript SDK's client."""

from tests.protocols.javascript import node
from tests.protocols.shop import done, unique

CODE = """
import { Message, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";

function fetchImpl(to, init) {
  const headers = new Headers(init?.headers);
  headers.set("Authorization", `Bearer ${key}`);
  return fetch(to, { ...init, headers });
}
const cardResolver = new DefaultAgentCardResolver({ fetchImpl });
const factory = new ClientFactory({ cardResolver, transports: [new JsonRpcTransportFactory({ fetchImpl })] });
const client = await factory.createFromUrl(`${url}/a2a/support/`);
const say = (text, taskId) =>
  ({ message: Message.fromJSON({ messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId }) });
const state = ({ status }) => TaskState[status.state].replace("TASK_STATE_", "");
const seen = { streamed: "" };

for await (const { payload } of client.sendMessageStream(say("hello there"))) {
  if (payload.$case === "artifactUpdate") seen.streamed += payload.value.artifact.parts[0].content.value;
  else seen.ended = state(payload.value);
}
const asked = await client.sendMessage(say("ask"));
seen.asked = [state(asked), state(await client.getTask({ id: asked.id })), asked.status.message.parts[0].content.value];
const subscription = client.resubscribeTask({ id: asked.id });
seen.subscribed = [state((await subscription.next()).value.payload.value)];
seen.answered = state(await client.sendMessage(say("The blue one", asked.id)));
for await (const { payload } of subscription)
  if (payload.$case === "statusUpdate") seen.subscribed[1] = state(payload.value);
const waiting = await client.sendMessage(say(`refund ${order}`));
seen.cancelled = [state(waiting), state(await client.cancelTask({ id: waiting.id }))];
seen.missing = await client.getTask({ id: "nothing" }).catch((error) => error.name);
console.log(JSON.stringify(seen));
"""


def test_card_send_stream_get_resubscribe_and_cancel(roundel, key):
    order = unique()
    seen = node.script(CODE, url=roundel.url, key=key, order=order)
    assert "TaskNotFound" in seen.pop("missing") and done(roundel, order) == []
    assert seen == {
        "streamed": "You said: hello there",
        "ended": "COMPLETED",
        "asked": ["INPUT_REQUIRED", "INPUT_REQUIRED", "Which order?"],
        "subscribed": ["INPUT_REQUIRED", "COMPLETED"],
        "answered": "COMPLETED",
        "cancelled": ["AUTH_REQUIRED", "CANCELED"],
    }
