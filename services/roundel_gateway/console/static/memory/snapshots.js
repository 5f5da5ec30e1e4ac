// The workspace's memories as they were, and going back to them.
import { download, get, path, post, remove } from "../parts/api.js";
import { ask, destroy, tell } from "../parts/dialogs.js";
import { diff } from "../parts/diff.js";
import { h } from "../parts/dom.js";
import { capital, clock } from "../parts/format.js";
import { table, toolbar } from "../parts/layout.js";
import { paged } from "../parts/paged.js";
import { may } from "../parts/session.js";
import { action, empty, toast } from "../parts/states.js";
import { part } from "../parts/values.js";

export function snapshots({ signal }) {
  async function changes(id) {
    const { items, next } = await get(path`snapshots/${id}/changes`);
    const change = (it) => part(capital(it.change), diff(it.before?.content, it.after?.content));
    tell(
      "Changed since this snapshot",
      items.map(change),
      h("p.dim", next ? "And more." : !items.length && "Nothing."),
    );
  }

  async function restore(id) {
    const text = "The memories become those of the snapshot. What is there now is kept as another, to undo this by.";
    const done = await ask({ title: "Restore this snapshot?", text, submit: "Restore" }, () =>
      post(path`snapshots/${id}/restore`),
    );
    if (done) (toast(`${done.added} added, ${done.changed} changed and ${done.removed} removed.`), list.refresh());
  }

  const buttons = ({ id }) => [
    action("Changes", () => changes(id), { class: "quiet" }),
    action("Export", () => download(path`snapshots/${id}/export`, `${id}.jsonl`), { class: "quiet" }),
    may("member") && action("Restore", () => restore(id), { class: "quiet" }),
    may("member") &&
      destroy("Delete", "this snapshot", "Whatever it alone holds is lost.", () =>
        remove(path`snapshots/${id}`).then(list.refresh),
      ),
  ];
  const columns = [
    ["Snapshot", (it) => it.label || h("code", it.id), "grow"],
    ["Memories", (it) => it.memories, "num wide"],
    ["Taken", (it) => [`${it.taken_by}, `, clock(it.taken_at)], "wide"],
    ["", buttons, "num buttons"],
  ];
  const list = paged(signal, "snapshots", {}, (items) =>
    items.length ? table(columns, items) : empty("No snapshots yet"),
  );
  const take = () =>
    ask({ title: "Take a snapshot", fields: [{ name: "label", label: "Label" }], submit: "Take" }, (body) =>
      post("snapshots", body).then(list.refresh),
    );
  const add = may("member") && action("Take a snapshot", take, { class: "primary" });
  return [toolbar("A snapshot keeps the memories as they are at one moment.", add), list];
}
