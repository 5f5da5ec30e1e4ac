// What people and agents chose to remember.
import { path, postingOnce, remove } from "../parts/api.js";
import { ask, destroy } from "../parts/dialogs.js";
import { h } from "../parts/dom.js";
import { clock, words } from "../parts/format.js";
import { runLink, toolbar } from "../parts/layout.js";
import { paged } from "../parts/paged.js";
import { may } from "../parts/session.js";
import { action, empty } from "../parts/states.js";

const KINDS = [
  "long_term",
  "short_term",
  "workspace",
  "decisions",
  "preferences",
  "working_style",
  "frequently_used_tools",
];

export function memories({ signal }) {
  const item = ({ id, content, kind, owner, tags, run, updated_at }) => {
    const forget = () => remove(path`memories/${id}`).then(list.refresh);
    const about = h(
      "div.meta",
      h("span", words(kind)),
      h("span", owner),
      clock(updated_at),
      run && runLink(run, "its run"),
    );
    about.append(...tags.map((tag) => h("span.tag", tag)));
    const button =
      may("member") && destroy("Forget", "this memory", "Snapshots that people took still hold it.", forget);
    return h("div.item.beside-button", h("div", h("p.text", content), about), button);
  };
  const draw = (items) => (items.length ? h("div.card.items", items.map(item)) : empty("Nothing is remembered yet"));
  const list = paged(signal, "memories", {}, draw, { seconds: 15 });

  function add() {
    const post = postingOnce();
    const fields = [
      { name: "content", label: "What to remember", type: "lines", required: true },
      { name: "kind", label: "Kind", options: KINDS.map((kind) => [kind, words(kind)]) },
      { name: "tags", label: "Tags", type: "list" },
    ];
    return ask({ title: "Add a memory", fields, submit: "Remember" }, (body) =>
      post("memories", body).then(list.refresh),
    );
  }

  return [
    toolbar("Facts that outlast a run.", may("member") && action("Add a memory", add, { class: "primary" })),
    list,
  ];
}
