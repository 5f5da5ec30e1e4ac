// Two runs side by side, step by step, and the first thing in which they differ.
import { get, path } from "../parts/api.js";
import { diff } from "../parts/diff.js";
import { fill, h } from "../parts/dom.js";
import { badge, brief, dot, duration, shortId } from "../parts/format.js";
import { same } from "../parts/json.js";
import { crumbs, heading, runLink } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { notice } from "../parts/states.js";
import { part, verbatim } from "../parts/values.js";
import { figures } from "../run/standing.js";

const MOST_ROWS = 500;

const outcome = (step) => step && (step.error?.message ?? step.output);

export default function compare({ signal }, one, other) {
  const parting = () => get(path`runs/${one}/diff/${other}`).catch(({ message }) => ({ message }));
  const load = () => Promise.all([get(path`runs/${one}`), get(path`runs/${other}`), parting()]);
  const draw = ([a, b, found]) => h("div.stack", firstDifference(found, a, b), steps(a, b));
  return [heading(crumbs("runs", "Two runs compared")), region(signal, load, draw, { on: /^run\./ })];
}

function firstDifference({ difference, message }, ...runs) {
  if (message) return notice("warn", message);
  if (!difference) return notice("good", "Their inputs, prompts, replies, results and decisions are the same.");
  const { what, step, seq, other_seq, before, after } = difference;
  const link = (at, { id }) =>
    at && h("a", { href: path`/console/runs/${id}?at=${at}` }, `${shortId(id)} at event ${at}`);
  const where = h("p.meta", link(seq, runs[0]), link(other_seq, runs[1]));
  const title = `They first differ in ${/^[aeiou]/.test(what) ? "an" : "a"} ${what}${step && ` of ${step}`}`;
  return h("div.card.stack.padded", h("h2", title), where, diff(before ?? undefined, after ?? undefined));
}

function steps(...runs) {
  const byPath = runs.map((run) => new Map(run.steps.map((step) => [step.path.replace(/^[^/]*/, ""), step])));
  const paths = [...new Set(byPath.flatMap((each) => [...each.keys()]))];
  const head = (run) =>
    h(
      "div.stack",
      h("div.row.wrap", runLink(run.id, run.target), h("code.id", shortId(run.id)), badge(run.status)),
      h("p.meta", figures(run)),
    );
  const rest =
    paths.length > MOST_ROWS && h("p.hint.padded", `The first ${MOST_ROWS} of ${paths.length} steps are shown.`);
  const rows = paths.slice(0, MOST_ROWS).map((key) =>
    pair(
      key,
      byPath.map((each) => each.get(key)),
    ),
  );
  return h("div.card.pairs", h("div.pair", runs.map(head)), rows, rest);
}

function pair(key, [a, b]) {
  const differs = a?.status !== b?.status || !same([a?.input, outcome(a)], [b?.input, outcome(b)]);
  const side = (step) => {
    if (!step) return h("div.dim", "Has not run");
    const took = step.duration != null && h("span.num.dim.wide", duration(1000 * step.duration));
    const style = { "--depth": key.split("/").length - 1 };
    return h(
      "div.label",
      { style },
      dot(step.status),
      h("span.name", step.id),
      h("span.dim.clip", brief(outcome(step))),
      took,
    );
  };
  const both = (title, x, y) => part(title, same(x, y) ? verbatim(x) : diff(x, y));
  const body = h("div.stack.padded");
  const ontoggle = () => fill(body, both("Input", a?.input, b?.input), both("Result", outcome(a), outcome(b)));
  return h(
    "details",
    { ontoggle },
    h("summary.pair", { class: differs && "differs", title: differs && "These differ" }, side(a), side(b)),
    body,
  );
}
