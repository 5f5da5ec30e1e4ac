// Edits a workflow, a team or an agent. The gateway checks each change, as it would on saving.
import { all, get, path, post, put } from "../parts/api.js";
import { fill, h, refill } from "../parts/dom.js";
import { select } from "../parts/fields.js";
import { badge, capital, count } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { copyOf, parse, same } from "../parts/json.js";
import { crumbs, heading, switcher } from "../parts/layout.js";
import { keepFresh } from "../parts/live.js";
import { note } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, empty, toast } from "../parts/states.js";
import { canvas, diagram } from "../design/diagram.js";
import { BLANK, Draft } from "../design/draft.js";
import { liveField, sourceField, specsOf } from "../design/forms.js";
import { shapeOf } from "../design/shape.js";
import { startRun } from "../run/starting.js";

const MEMBERS = {
  agent: {},
  tool: { args: {} },
  review: { review: "Is this right?" },
  team: {},
  skill: {},
  plugin: {},
  sleep: { sleep: 60 },
  wait: {},
};
const NODES = { ...MEMBERS, condition: {}, output: {} };

export default async function designer({ signal, query, guard }, name) {
  if (!may("member")) return empty("You may not change definitions", "That takes the role member.");
  const lists = ["definitions", "tools", "strategies", "models"];
  const known = Object.fromEntries(
    await Promise.all(lists.map(async (each) => [each, await all(each).catch(() => [])])),
  );
  const current = () =>
    get(path`definitions/${name}`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  let stored = query.new in BLANK ? await current() : await get(path`definitions/${name}`);
  const code = stored?.definition.code;
  if (code) return empty("This workflow is written in Python", `Edit ${code.file}.`);
  const draft = new Draft(stored?.definition ?? { kind: query.new, name, ...BLANK[query.new] }, Boolean(stored));
  const [picture, panel, problems, state] = [
    canvas(),
    h("div.stack"),
    h("div.flaws"),
    h("span.row", { role: "status" }),
  ];
  let chosen = [];
  let flaws = [];
  let tab = "form";

  const validate = keepFresh(signal, { now: false }, async () => {
    const sent = copyOf(draft.document);
    draft.commit();
    const { errors } = await post("definitions/validate", sent);
    if (!same(sent, draft.document)) return;
    flaws = errors;
    const flaw = ({ field, message, path: at }) =>
      h("button.quiet", { onclick: () => choose(nearest(at)) }, field && h("code", field), " ", message);
    fill(problems, flaws.map(flaw));
    fill(state, flaws.length ? badge("failed", count(flaws.length, "problem")) : badge("ok", "Valid"));
    state.append(h("span.dim", draft.unsaved ? "Not saved" : `Saved as version ${stored.version}`));
    drawPicture();
  });

  const things = () =>
    Object.values(shapeOf(draft.document))
      .flat()
      .filter((thing) => thing.path);
  const holds = (outer, inner) => outer.every((key, nth) => inner[nth] === key);
  const nearest = (at) => things().findLast((thing) => holds(thing.path, at))?.path ?? [];

  function changed() {
    drawPicture();
    validate();
  }

  function choose(at) {
    chosen = at;
    drawPicture();
    drawPanel();
  }

  /** Does something to the draft that gives the path to choose next, or nothing for the same. */
  const edit = (change) => (choose(change() ?? chosen), validate());

  function drawPicture() {
    const flawed = flaws.map((flaw) => nearest(flaw.path));
    const marks = ({ path: at }) =>
      `${same(at, chosen) ? "chosen" : ""} ${flawed.some((each) => same(each, at)) ? "flawed" : ""}`;
    const onConnect = draft.document.nodes && ((source, target) => edit(() => draft.connect(source, target)));
    refill(picture, diagram(shapeOf(draft.document), { marks, onChoice: (thing) => choose(thing.path), onConnect }));
  }

  function drawPanel() {
    if (tab === "source") return fill(panel, sourceField(draft.document, replace));
    const thing = draft.at(chosen);
    const input = (spec) =>
      liveField(spec, thing[spec.name], (value) => {
        if (spec.name === "id") draft.rename(thing, value);
        else thing[spec.name] = value ?? (spec.name in MEMBERS ? "" : undefined);
        if (spec.options) (drawPanel(), panel.querySelector(`[aria-label="${spec.label}"]`).focus());
        changed();
      });
    const title = !chosen.length ? capital(thing.kind) : chosen[0] === "edges" ? `${thing.from} → ${thing.to}` : "Step";
    const remove =
      chosen.length > 0 && action("Remove", () => edit(() => (draft.remove(chosen), [])), { class: "quiet" });
    fill(
      panel,
      h("div.toolbar", h("h2", title), remove),
      specsOf(thing, chosen, known).filter(Boolean).map(input),
      placing(thing),
    );
  }

  function replace(edited) {
    try {
      shapeOf(edited);
    } catch {
      throw new Error("Nodes, edges and members must be lists of objects.");
    }
    [draft.document, chosen] = [{ kind: draft.document.kind, ...edited }, []];
    changed();
  }

  /** Does with the keyboard what dragging does. */
  function placing(thing) {
    const shift = (label, by) => action(label, () => edit(() => draft.shift(chosen, by)));
    if (chosen.at(-2) === "members") return h("div.row", shift("Move earlier", -1), shift("Move later", 1));
    if (chosen[0] !== "nodes" || thing.type === "output") return null;
    const others = draft.document.nodes.filter((node) => node !== thing && node.type !== "trigger");
    const onchange = ({ target }) => edit(() => draft.connect(thing, others[target.selectedIndex - 1]));
    return select(["Connect to…", ...others.map(({ id }) => id)], { "aria-label": "Connect to", onchange });
  }

  async function save() {
    if (panel.querySelector("[aria-invalid]")) throw new Error("A field cannot be read. Mend it first.");
    const latest = await current();
    const overtaken = latest && latest.version !== stored?.version;
    if (overtaken && !confirm(`${latest.stored_by} has saved version ${latest.version} meanwhile. Save yours over it?`))
      return false;
    const sent = copyOf(draft.document);
    stored = await put(path`definitions/${name}`, sent);
    draft.savedAs(sent);
    if (!signal.aborted) note({});
    validate();
    return true;
  }

  const { kind } = draft.document;
  const adder = ([what, keys]) => {
    const add = () =>
      edit(() => draft.add(what, copyOf({ ...(what in MEMBERS && { [what]: "" }), ...keys }), chosen.length && chosen));
    return action([icon(what), capital(what)], add, { "aria-label": `Add ${what}` });
  };
  const palette = Object.entries({ workflow: NODES, team: MEMBERS }[kind] ?? {}).map(adder);
  picture.onclick = ({ target }) => target.matches(".canvas, .diagram") && choose([]);
  guard(() => draft.unsaved);
  edit(() => []);
  const hint =
    kind === "workflow" &&
    h("p.hint", "A new step follows the chosen one. To connect two, drag from the dot under the first.");
  return [
    heading(
      crumbs("definitions", name, state),
      action("Undo", () => edit(() => (draft.undo(parse), [])), { class: "quiet" }),
      action("Save", async () => (await save()) && toast(`Saved as version ${stored.version}.`)),
      action("Save and run", async () => (await save()) && startRun(name), { class: "primary" }),
    ),
    palette.length > 0 && h("div.row.wrap.palette", h("span.dim", "Add"), palette),
    h(
      "div.split",
      h("div.stack", picture, problems, hint),
      h(
        "aside.card.stack.padded",
        switcher(
          [
            ["form", "Form"],
            ["source", "JSON"],
          ],
          tab,
          (it) => ((tab = it), drawPanel()),
        ),
        panel,
      ),
    ),
  ];
}
