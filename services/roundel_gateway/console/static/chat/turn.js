// One run of a thread: what a person wrote, and all that came of it. Only what a person wrote is in a bubble.
import { isStored } from "../parts/attachments.js";
import { h } from "../parts/dom.js";
import { brief, dot, hasEnded } from "../parts/format.js";
import { asText } from "../parts/json.js";
import { runLink } from "../parts/layout.js";
import { markdown } from "../parts/markdown.js";
import { notice } from "../parts/states.js";
import { attachments, fields, part, verbatim } from "../parts/values.js";
import { isMe } from "../review/voter.js";
import { waitsOf } from "../runs/table.js";

const ASIDES = {
  reminder: "Roundel reminded the agent",
  memory: "From memory",
  feedback: "Sent back to the agent",
  edit: "As a reviewer edited it",
  template: "What the agent was given",
};

export function turn({ run, messages }) {
  const { id, status, error } = run;
  const results = new Map(messages.map((each) => [each.call_id, each]));
  const said = (message, nth) => {
    const { role, text, source, tool_calls = [] } = message;
    if (role === "user" && source === "steering") return sent(message.sent_by, text, message.attachments);
    if (role === "user") return (source || nth > 0) && aside(message);
    if (role !== "assistant") return null;
    const calls = tool_calls.map((call) => called(call, results.get(call.id), status));
    return [text && markdown(text), source && h("p.hint", "A reviewer wrote this in the agent's place."), calls];
  };
  return [
    opening(run),
    messages.map(said),
    error && notice("bad", error.message),
    h("p.meta", status !== "succeeded" && h("span.row", dot(status), status), waitsOf(run), runLink(id, "See the run")),
  ];
}

/** From the run's input, and not from its first message, which is the model's version of that. */
function opening({ input, started_by, retry_of, forked_from }) {
  if (retry_of) return h("p.hint", "A retry of ", runLink(retry_of), ".");
  if (forked_from) return h("p.hint", `${started_by} forked `, runLink(forked_from), ".");
  if (input == null) return null;
  const pieces = Array.isArray(input) && input.some(isStored) ? input : [input];
  const texts = pieces.filter((each) => !isStored(each)).map(asText);
  return sent(started_by, texts.join("\n\n"), input);
}

function sent(by, text, attached) {
  const bubble = text.trim() && h("p.bubble", { class: !isMe(by) && "other" }, text);
  return h("div.sent", !isMe(by) && h("small.hint", by), bubble, attachments(attached));
}

function aside({ source, text, attachments: attached }) {
  const summary = h(
    "summary",
    h("span.dim", ASIDES[source] ?? "Roundel told the agent"),
    h("span.dim.clip", brief(text)),
  );
  return h("details.call.aside", summary, h("div.stack", verbatim(text), attachments(attached)));
}

function called({ name, arguments: given }, result, status) {
  const state = result ? (result.is_error ? "failed" : "succeeded") : hasEnded({ status }) ? "cancelled" : status;
  const summary = h("summary", dot(state), h("code", name), h("span.dim.clip", brief(result?.text)));
  const more = h("div.stack", part("Asked for", fields(given)), result && part("Result", verbatim(result.text)));
  return [h("details.call", summary, more), attachments(result?.attachments)];
}
