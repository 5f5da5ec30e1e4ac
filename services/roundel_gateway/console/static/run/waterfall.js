// The tree of steps and their calls, each with a bar for when it ran.
import { fill, h } from "../parts/dom.js";
import { brief, count, dot, duration, hasEnded, toneOf } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { virtualList } from "../parts/virtual.js";
import { PAST } from "../review/wording.js";
import { outcomeAt, statusAt } from "./record.js";
import { timeScale } from "./scale.js";

const percent = (share) => `${(100 * share).toFixed(2)}%`;

/** Gives the element, with `show(view, latest, chosen)`. `view` is the run as it is to be shown, and `latest` as it is. */
export function waterfall(signal, record, onChoice) {
  const closed = new Set();
  const axis = h("div.track");
  const list = virtualList(signal, "Steps", (index) => drawRow(rows[index]));
  let rows = [];
  let state, scale, now, handoffs, retries;

  function show(view, latest, chosen) {
    state = [view, latest, chosen];
    const timeOf = (seq) => Date.parse(record.events[seq - 1]?.time ?? latest.created_at);
    const start = Math.min(Date.parse(latest.steps[0]?.started_at ?? latest.created_at), timeOf(1));
    const end = hasEnded(latest) ? Date.parse(latest.ended_at) : Math.max(Date.now(), timeOf(latest.seq));
    const resting = ["waiting", "sleeping", "paused"].includes(latest.status) ? [[timeOf(record.events.length), end]] : [];
    now = view === latest ? end : timeOf(view.seq);
    scale = timeScale(start, end, [...record.waits, ...resting]);
    handoffs = new Map(view.handoffs.map((each) => [each.target, each]));
    retries = Map.groupBy(view.retries, (each) => each.step);
    rows = rowsOf(view);
    const tick = (share) =>
      h("span", { style: { left: percent(share) } }, share ? duration(scale.elapsed(share)) : "0");
    const gap = ([from, to]) => h("i.gap", { title: "A long wait, shortened", style: extent(from, to) });
    fill(axis, scale.breaks.slice(0, 50).map(gap), [0, 0.5, 1].map(tick));
    list.show(rows.length);
  }

  function rowsOf({ steps, seq }) {
    const byPath = new Map(steps.map((step) => [step.path, step]));
    const made = [];
    const add = (step, depth) => {
      const all = (record.calls.get(step.path) ?? []).filter((call) => call.seq <= seq);
      const calls = step.kind === "agent" || all.length > 1 ? all : []; // A lone call is its step.
      const members = step.members.map((each) => byPath.get(each)).filter(Boolean);
      const inner = [
        ...calls.map((call) => ({ key: call.key, call, depth: depth + 1, from: call.first.at })),
        ...members.map((member) => ({ member, from: Date.parse(member.started_at) })),
      ];
      made.push({ key: step.path, step, depth, opens: inner.length > 0, from: Date.parse(step.started_at) });
      if (closed.has(step.path)) return;
      for (const each of inner.sort((a, b) => a.from - b.from))
        each.member ? add(each.member, depth + 1) : made.push(each);
    };
    if (steps.length) add(steps[0], 0);
    return made;
  }

  function drawRow({ key, step, call, depth, opens, from }) {
    const [{ seq }, , chosen] = state;
    const last = call && outcomeAt(call, seq);
    const status = step?.status ?? statusAt(call, seq);
    const to = step?.ended_at ? Date.parse(step.ended_at) : (last?.at ?? (call?.abandoned ? from : now));
    const kind = step?.kind ?? call.kind;
    const fold = (event) => (event.stopPropagation(), toggle(key));
    const twist = h("span.twist", { onclick: opens ? fold : null }, opens && icon(closed.has(key) ? "next" : "down"));
    const bar = h("i.bar", { class: `${kind} ${toneOf(status)}`, style: extent(scale.place(from), scale.place(to)) });
    const label = step
      ? [h("span.name", step.id), marks(step)]
      : [h("span", call.name), h("span.dim.clip", gist(call, last))];
    return h(
      "div.span",
      { role: "option", "aria-selected": key === chosen, onclick: () => onChoice(key) },
      h(
        "div.label",
        { style: { "--depth": Math.min(depth, 8) } },
        twist,
        h("span.kind", { class: kind }, icon(kind)),
        label,
      ),
      dot(status),
      h("span.num.dim", duration(to - from)),
      h("div.track", bar, step && retries.get(key)?.map((each) => pin(each))),
    );
  }

  const pin = ({ at, error }) =>
    h("i.pin", { title: error.message, style: { left: percent(scale.place(Date.parse(at))) } });

  function marks({ path, kind, name, id }) {
    const [handoff, again] = [handoffs.get(path), retries.get(path)?.length];
    const reviewed =
      kind !== "review" && record.calls.get(path)?.some((c) => c.kind === "review" && c.seq <= state[0].seq);
    return [
      name !== id && kind !== "review" && h("span.dim.clip", name),
      handoff && h("span.mark", { title: `Handed over by ${handoff.source}: ${handoff.reason}` }, icon("handoff")),
      reviewed && h("span.mark.warn", { title: "A person was asked" }, icon("review")),
      again && h("span.mark.warn", { title: count(again, "retry", "retries") }, icon("retry"), again),
    ];
  }

  function toggle(key, close = !closed.has(key)) {
    closed[close ? "add" : "delete"](key);
    show(...state);
  }

  list.onkeydown = (event) => {
    const at = rows.findIndex((row) => row.key === state[2]);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
    if (rows[to]) (list.reveal(to), onChoice(rows[to].key));
    else if (rows[at]?.opens && /^Arrow(Left|Right)$/.test(event.key)) toggle(state[2], event.key === "ArrowLeft");
    else return;
    event.preventDefault();
  };
  const head = h("div.span.axis", h("span", "Step"), h("span"), h("span.num", "Time"), axis);
  return Object.assign(h("div.pane", head, list), { show });
}

const extent = (from, to) => ({ left: percent(from), width: percent(to - from) });

function gist({ kind, first }, last) {
  if (kind === "review") return last ? (PAST[last.data.decision] ?? "withdrawn") : "waits for a person";
  if (last?.data.error) return last.data.error.code;
  if (kind !== "model")
    return brief(
      Object.values(first.data.arguments ?? [first.data.query])
        .map((v) => brief(v, 30))
        .join(", "),
    );
  const message = last?.data.message;
  return (
    message &&
    brief(
      message.text.slice(0, 200).replaceAll("**", "") || `→ ${message.tool_calls.map((each) => each.name).join(", ")}`,
      80,
    )
  );
}
