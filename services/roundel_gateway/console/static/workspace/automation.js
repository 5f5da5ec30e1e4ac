// What the workspace does by itself: webhooks that send its events, and schedules that start its runs.
import { get, path, post, remove } from "../parts/api.js";
import { ask, destroy, showSecret, tell } from "../parts/dialogs.js";
import { h } from "../parts/dom.js";
import { badge, clock, count } from "../parts/format.js";
import { runLink, table, toolbar } from "../parts/layout.js";
import { paged } from "../parts/paged.js";
import { may } from "../parts/session.js";
import { action, empty } from "../parts/states.js";
import { INPUT, targetField } from "../run/starting.js";

const OVERLAPS = [
  ["skip", "Skip this one"],
  ["queue", "Wait for it to end"],
  ["allow", "Start another"],
];

export function webhooks({ signal }) {
  async function add() {
    const fields = [
      { name: "url", label: "URL", required: true, placeholder: "https://" },
      { name: "types", label: "Events", type: "list", placeholder: "All", hint: "Such as review.*, run.failed" },
    ];
    const made = await ask({ title: "Add a webhook", fields, submit: "Add" }, (body) => post("webhooks", body));
    if (made)
      (list.refresh(), showSecret("Its secret", "It verifies the signatures, and is never shown again.", made.secret));
  }

  async function deliveries({ id }) {
    const { items } = await get(path`webhooks/${id}/deliveries`, { limit: 50 });
    const columns = [
      ["Event", (it) => h("code", it.type)],
      [
        "Answer",
        (it) => [
          badge(it.delivered ? "ok" : "failed", it.status ?? "none"),
          " ",
          h("span", { title: it.error }, it.error),
        ],
        "grow",
      ],
      ["When", (it) => clock(it.at)],
    ];
    tell("Latest deliveries", items.length ? table(columns, items) : empty("Nothing has been sent yet"));
  }

  const buttons = (it) => [
    action("Deliveries", () => deliveries(it), { class: "quiet" }),
    destroy("Delete", "this webhook", "Nothing more is sent to it.", () =>
      remove(path`webhooks/${it.id}`).then(list.refresh),
    ),
  ];
  const columns = [
    ["URL", (it) => h("code", it.url), "grow"],
    ["Events", (it) => it.types.join(", ") || "all", "wide"],
    ["State", (it) => (it.failures ? badge("failed", count(it.failures, "failure")) : badge("ok"))],
    ["", buttons, "num buttons"],
  ];
  const draw = (items) => (items.length ? table(columns, items) : empty("No webhooks yet"));
  const list = paged(signal, "webhooks", {}, draw, { seconds: 10 });
  return [
    toolbar("A webhook is sent the workspace's events, in order.", action("Add a webhook", add, { class: "primary" })),
    list,
  ];
}

export function schedules({ signal }) {
  async function add() {
    const fields = [
      { name: "name", label: "Name", required: true },
      await targetField(),
      { name: "cron", label: "When", required: true, hint: "A cron line. 0 9 * * 1-5 is 9:00 on weekdays." },
      { name: "timezone", label: "Time zone", value: Intl.DateTimeFormat().resolvedOptions().timeZone },
      { ...INPUT, rows: 2 },
      { name: "overlap", label: "If the last run is still open", options: OVERLAPS },
    ];
    await ask({ title: "Add a schedule", fields, submit: "Add" }, (body) => post("schedules", body).then(list.refresh));
  }

  const last = ({ last_run, last_tick }) => {
    if (last_tick?.error) return h("span", { title: last_tick.error.message }, badge(last_tick.status));
    return last_run ? runLink(last_run.id, badge(last_run.status)) : "–";
  };
  const erase = ({ name }) =>
    destroy("Delete", name, "The runs that it started go on.", () =>
      remove(path`schedules/${name}`).then(list.refresh),
    );
  const columns = [
    ["Name", (it) => h("strong", it.name), "grow"],
    ["Runs", (it) => h("a", { href: path`/console/definitions/${it.target}` }, it.target), "wide"],
    ["When", (it) => [h("code", it.cron), h("span.tag", it.timezone)], "wide"],
    ["Next", (it) => clock(it.next_tick)],
    ["Last", last, "wide"],
    ["", (it) => may("member") && !it.name.startsWith("workflow:") && erase(it), "num"],
  ];
  const draw = (items) => (items.length ? table(columns, items) : empty("No schedules yet"));
  const list = paged(signal, "schedules", {}, draw, { on: /^run\./, seconds: 15 });
  return [
    toolbar(
      "A schedule starts a run at set times.",
      may("member") && action("Add a schedule", add, { class: "primary" }),
    ),
    list,
  ];
}
