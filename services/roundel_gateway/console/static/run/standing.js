// Where a run stands: its figures, and what it is waiting for.
import { path, remove } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { badge, brief, clock, count, hasEnded, money, tokens, took } from "../parts/format.js";
import { runLink } from "../parts/layout.js";
import { may } from "../parts/session.js";
import { action, notice } from "../parts/states.js";
import { statusAt } from "./record.js";

const MOST_NAMED = 3;
const BEGINS_A_WAIT = ["timer.started", "signal.awaited"];
const WAITS = {
  sleep: ({ due }) => `a timer, due at ${new Date(due).toLocaleString()},`,
  wait: ({ name, key }) => `the signal ${name}${key ? `, with the key ${key},` : ""}`,
};

export function figures(run) {
  return [
    h("span", `${run.started_by}, `, clock(run.created_at)),
    h("span", took(run)),
    tokens(run.usage) > 0 && h("span", count(tokens(run.usage), "token")),
    run.usage.cost_usd > 0 && h("span", money(run.usage.cost_usd)),
    run.forked_from && h("span", "forked from ", runLink(run.forked_from)),
  ];
}

/** In a sentence; or null if it has ended. */
export function awaited(view, record) {
  if (hasEnded(view)) return null;
  if (view.paused_for) return `Paused until its code is mended. ${view.paused_for.message}`;
  if (view.status === "paused") return "Paused. Nothing more begins until somebody resumes it.";
  if (view.status === "queued") return `Queued. ${view.queued_for.message}`;
  const open = [...record.calls.values()]
    .flat()
    .filter((call) => call.seq <= view.seq && statusAt(call, view.seq) === "running");
  const asking = view.reviews.filter((review) => review.status === "pending");
  const due = new Map(view.retries.map((each) => [each.step, new Date(each.due).toLocaleTimeString()]));
  const latest = (path) =>
    record.events.findLast(({ step, seq, type }) => step === path && seq <= view.seq && BEGINS_A_WAIT.includes(type));
  const all = [
    ...asking.map((review) => `a person's decision in ${review.step}`),
    ...view.steps
      .filter(({ kind, status }) => status === "waiting" && kind in WAITS)
      .map(({ kind, path }) => [WAITS[kind], latest(path), path])
      .filter(([, event]) => event)
      .map(([say, event, path]) => `${say(event.data)} in ${path}`),
    ...(view.waiting_for ?? []).map(({ pool, tool }) => `a worker of the pool ${pool}, to run ${tool}`),
    ...view.steps
      .filter((step) => step.status === "retrying")
      .map(({ path }) => `another attempt at ${path}, due at ${due.get(path)}`),
    ...open.map((call) => `the ${call.kind} ${call.name} in ${call.step}`),
  ];
  const more = all.length > MOST_NAMED ? `, and ${all.length - MOST_NAMED} more` : "";
  return all.length ? `Waiting for ${all.slice(0, MOST_NAMED).join("; ")}${more}.` : "Deciding what comes next.";
}

/** The steering messages that no agent has read. */
export function unread(run, messages) {
  const message = ({ id, content, status, reason, sent_by, cancellable }) => {
    const withdraw = () => remove(path`runs/${run}/messages/${id}`);
    const offered = status === "pending" && cancellable && may("member");
    const text = h("span", `${sent_by}: “${brief(content)}” `, reason);
    return notice(
      "",
      badge(status, status === "pending" ? "not read yet" : status),
      text,
      offered && action("Withdraw", withdraw),
    );
  };
  return messages.filter(({ status }) => status === "pending" || status === "refused").map(message);
}
