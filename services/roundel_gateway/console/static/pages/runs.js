// The runs, newest first.
import { all, get, path } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { select } from "../parts/fields.js";
import { badge, brief, capital, clock, money, number, shortId, tokens, took } from "../parts/format.js";
import { heading, runLink, switcher, table } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { note } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, empty } from "../parts/states.js";
import { startRun } from "../run/starting.js";

const STATUSES = ["running", "waiting", "sleeping", "paused", "queued", "succeeded", "failed", "cancelled"];
const COLUMNS = [
  ["Status", (run) => badge(run.status)],
  [
    "Run",
    (run) => [
      runLink(run.id, run.target),
      h("code.id.wide", shortId(run.id)),
      run.forked_from && h("span.tag", "fork"),
    ],
    "wraps",
  ],
  ["Input", (run) => h("span.dim", run.erased ? "Erased" : brief(run.input)), "grow wide"],
  ["By", (run) => run.started_by, "wide"],
  ["Started", (run) => clock(run.created_at), "wide"],
  ["Duration", took, "num"],
  ["Tokens", (run) => (tokens(run.usage) ? number(tokens(run.usage)) : "–"), "num wide"],
  ["Cost", (run) => money(run.usage.cost_usd), "num"],
];

export default async function runs({ signal, query }) {
  const filter = { status: query.status ?? "", target: query.target ?? "", thread: query.thread, after: query.after };
  const change = (keys) => {
    note(Object.assign(filter, { after: null }, keys));
    list.refresh();
  };

  function draw({ items, next }) {
    const turn = (label, after) => h("button", { onclick: () => change({ after }) }, label);
    const pages = h("div.row.end", filter.after && turn("Newest", null), next && turn("Older", next));
    if (items.length)
      return h(
        "div.stack",
        table(COLUMNS, items, (run) => path`/console/runs/${run.id}`),
        pages,
      );
    if (Object.values(filter).some(Boolean)) return [empty("No run matches", "Try another filter."), pages];
    return empty("No runs yet", "A run appears here the moment that it starts, from this page, the CLI or the API.");
  }

  // The filter is part of what is loaded, so that two empty lists are told apart.
  const load = async () => ({ ...(await get("runs", { ...filter, limit: 50 })), filter });
  const list = region(signal, load, draw, { on: /^(run|review)\./, seconds: 5 });
  const stored = await all("definitions").catch(() => []);
  const targets = [...new Set([...stored.map((each) => each.name), filter.target])].filter(Boolean);
  const statuses = [["", "All"], ...STATUSES.map((each) => [each, capital(each)])];
  return [
    heading("Runs", may("member") && action("Start a run", () => startRun(), { class: "primary" })),
    h(
      "div.toolbar",
      switcher(statuses, filter.status, (status) => change({ status })),
      select([["", "Any agent or team"], ...targets], {
        value: filter.target,
        "aria-label": "Agent or team",
        onchange: (event) => change({ target: event.target.value }),
      }),
    ),
    list,
  ];
}
