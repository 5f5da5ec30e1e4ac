// The workspace's agents, teams and workflows.
import { all, path } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { fill, h } from "../parts/dom.js";
import { clock } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { heading, switcher, table } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { go } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, empty } from "../parts/states.js";

const KINDS = [
  ["", "All"],
  ["workflow", "Workflows"],
  ["team", "Teams"],
  ["agent", "Agents"],
  ["skill", "Skills"],
];
const address = ({ name }) => path`/console/definitions/${name}`;
const COLUMNS = [
  ["Name", (it) => h("a.row", { href: address(it) }, h("span.kind", { class: it.kind }, icon(it.kind)), it.name), "wraps"],
  ["Kind", ({ kind, definition }) => (kind === "team" ? `team, ${definition.strategy}` : kind)],
  ["Description", (it) => h("span.dim", it.definition.description), "grow wide"],
  ["Version", (it) => it.version, "num wide"],
  ["Saved", (it) => [`${it.stored_by}, `, clock(it.stored_at)], "wide"],
];

export default function definitions({ signal }) {
  const list = h("div");
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter",
    oninput: () => draw(),
  });
  let stored = [];
  let kind = "";

  function draw(loaded = stored) {
    stored = loaded;
    const found = stored.filter(
      (it) => (!kind || it.kind === kind) && it.name.toLowerCase().includes(search.value.toLowerCase()),
    );
    const none = stored.length
      ? empty("Nothing matches")
      : empty("No definitions yet", "Make one here, or apply a project's files.");
    return fill(list, found.length ? table(COLUMNS, found, address) : none);
  }

  async function create() {
    const fields = [
      { name: "name", label: "Name", required: true, hint: "Letters, digits, - and _." },
      {
        name: "kind",
        label: "Kind",
        options: [
          ["workflow", "Workflow"],
          ["team", "Team"],
          ["agent", "Agent"],
        ],
      },
    ];
    const made = await ask({ title: "New definition", fields, submit: "Open the designer" }, (given) => {
      if (!/^[\w-]{1,64}$/.test(given.name ?? "")) throw new Error("A name has up to 64 letters, digits, - and _.");
      if (stored.some(({ name }) => name === given.name))
        throw new Error(`There is a ${given.name} already. Choose another name.`);
      return given;
    });
    if (made) go(`${address(made)}/design?new=${made.kind ?? "workflow"}`);
  }

  return [
    heading("Definitions", may("member") && action("New definition", create, { class: "primary" })),
    h(
      "div.toolbar",
      switcher(KINDS, kind, (chosen) => ((kind = chosen), draw())),
      search,
    ),
    region(
      signal,
      () => all("definitions"),
      (loaded) => draw(loaded),
      { on: /^definition\./ },
    ),
  ];
}
