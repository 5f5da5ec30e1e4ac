// What was said in a thread, with the answer that is being written and the reviews that it waits for.
import { all, get, path, post } from "../parts/api.js";
import { fill, h, whenChanged } from "../parts/dom.js";
import { brief, dot, hasEnded } from "../parts/format.js";
import { asText } from "../parts/json.js";
import { runLink } from "../parts/layout.js";
import { keepFresh, paced } from "../parts/live.js";
import { markdown } from "../parts/markdown.js";
import { may } from "../parts/session.js";
import { action, failure, loading, notice } from "../parts/states.js";
import { attachments, fields, part, verbatim } from "../parts/values.js";
import { pendingReviews } from "../review/card.js";
import { Record } from "./record.js";

const MOST_TURNS = 200;

/** Gives the element, with a `refresh` method. */
export function conversation(signal, thread, ifEmpty) {
  const [before, open] = [h("div.stack"), h("div.stack")];
  const history = h("div.stack");
  const element = h("div.messages", { role: "log" }, h("div.stack", fill(before, loading()), history, open));
  const turns = new Map();
  let watched;

  async function load() {
    const { items, next } = await get("runs", { thread, limit: MOST_TURNS });
    const messages = Map.groupBy(items.length ? await all(path`threads/${thread}/messages`) : [], (each) => each.run);
    fill(before, !items.length && ifEmpty, next && h("p.hint", `The last ${MOST_TURNS} turns are shown.`));
    for (const { id, status, input, error } of items.reverse()) {
      if (!turns.has(id)) turns.set(id, whenChanged(history.appendChild(h("div.stack")), turn));
      turns.get(id)({ id, status, input, error, messages: messages.get(id) ?? [] });
    }
    const current = items.find((run) => !hasEnded(run))?.id;
    if (current === watched?.id) return;
    watched?.life.abort();
    watched = current && { id: current, life: new AbortController() };
    fill(open, watched && underWay(AbortSignal.any([signal, watched.life.signal]), current, element.refresh));
  }

  element.refresh = keepFresh(signal, { on: /^run\./, seconds: 10 }, () =>
    load().catch((error) => turns.size || fill(before, failure(error, element.refresh))),
  );
  return element;
}

function underWay(signal, id, onEvent) {
  const record = new Record(id);
  const writing = h("div.writing");
  const onText = paced(async () => fill(writing, [...record.writing.values()].slice(0, 3).map(markdown)), 60);
  record.follow(signal, { onEvent: () => (onEvent(), onText()), onText }).catch(onEvent);
  const stop = may("member") && action("Stop", () => post(path`runs/${id}/cancel`), { class: "quiet" });
  return [writing, pendingReviews(signal, id), h("div.row.stop", stop)];
}

function turn({ id, status, input, error, messages }) {
  const results = new Map(messages.map((each) => [each.call_id, each]));
  const called = ({ id: call, name, arguments: given }) => {
    const result = results.get(call);
    const state = result ? (result.is_error ? "failed" : "succeeded") : hasEnded({ status }) ? "cancelled" : status;
    const summary = h("summary", dot(state), h("code", name), h("span.dim.clip", brief(result?.text)));
    return h(
      "details.call",
      summary,
      h(
        "div.stack",
        part("Asked for", fields(given)),
        result && part("Result", verbatim(result.text), attachments(result.attachments)),
      ),
    );
  };
  const said = ({ role, text, tool_calls = [], attachments: attached }) => {
    if (role === "user") return [h("p.bubble", text), attachments(attached)];
    return role === "assistant" && [text && markdown(text), tool_calls.map(called)];
  };
  return [
    messages.length ? messages.map(said) : input != null && h("p.bubble", asText(input)),
    error && notice("bad", error.message),
    h("p.meta", status !== "succeeded" && h("span.row", dot(status), status), runLink(id, "See the run")),
  ];
}
