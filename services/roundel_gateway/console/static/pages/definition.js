// One definition as a graph, with its versions and what each changed.
import { all, get, path, put, remove } from "../parts/api.js";
import { ask, destroy } from "../parts/dialogs.js";
import { diff } from "../parts/diff.js";
import { fill, h } from "../parts/dom.js";
import { clock } from "../parts/format.js";
import { crumbs, heading } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { go } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action } from "../parts/states.js";
import { fields, part, verbatim } from "../parts/values.js";
import { canvas, diagram } from "../design/diagram.js";
import { shapeOf } from "../design/shape.js";
import { startRun } from "../run/starting.js";

export default async function definition({ signal, query }, name) {
  const here = path`/console/definitions/${name}`;
  const [latest, plugins] = await Promise.all([get(path`definitions/${name}`), all("plugins").catch(() => [])]);
  const provides = ({ status, manifest }) => status === "enabled" && manifest.provides[`${latest.kind}s`]?.includes(name);
  const plugin = plugins.find(provides)?.id;
  const editable = may("member") && !plugin;

  function draw(versions) {
    const shown = versions.find(({ version }) => version === Number(query.version)) ?? versions.at(-1);
    const before = versions[versions.indexOf(shown) - 1];
    const chosen = h("div");
    const onChoice = ({ member, edge, label }) =>
      fill(chosen, h("div.card.padded", part(label ?? "Edge", fields(member ?? edge))));
    const item = ({ version, stored_by, stored_at }) => {
      const link = { href: `${here}?version=${version}`, "aria-current": version === shown.version };
      return h(
        "a.item",
        link,
        h("strong", `Version ${version}`),
        h("span.meta", h("span", stored_by), clock(stored_at)),
      );
    };
    const restore = async () => {
      const text = "It is saved as a new version. Runs that have begun keep what they had.";
      const asking = { title: `Restore version ${shown.version}?`, text, submit: "Restore" };
      if (await ask(asking, () => put(path`definitions/${name}`, shown.definition))) go(here);
    };
    return h(
      "div.split",
      h(
        "div.stack",
        shown.definition.code
          ? part("Written in Python", fields({ file: shown.definition.code.file, pool: shown.definition.code.pool }))
          : canvas(diagram(shapeOf(shown.definition), { onChoice })),
        shown.definition.prompt && part("Instructions", verbatim(shown.definition.prompt)),
        before && part(`Changes since version ${before.version}`, diff(before.definition, shown.definition)),
        h("details.call", h("summary", "As JSON"), verbatim(shown.definition)),
      ),
      h(
        "aside.stack",
        chosen,
        part("Versions", h("div.card.items", versions.toReversed().map(item))),
        editable && shown !== versions.at(-1) && action("Restore this version", restore),
      ),
    );
  }

  const erase = async () => (await remove(path`definitions/${name}`), go("/console/definitions"));
  const changes = [
    destroy("Delete", name, "It can no longer be run. Its versions and its runs stay.", erase),
    !latest.definition.code && h("a.button", { href: `${here}/design` }, "Edit"),
  ];
  const start = may("member") && action("Run", () => startRun(name), { class: "primary" });
  const labels = [latest.kind, plugin && `from the plugin ${plugin}`, latest.retired && "trigger retired"];
  const tags = labels.map((tag) => tag && h("span.tag", tag));
  const runs = h("a.button.quiet", { href: path`/console/runs?target=${name}` }, "Its runs");
  return [
    heading(crumbs("definitions", name, tags), runs, editable && changes, start),
    latest.definition.description && h("p.dim", latest.definition.description),
    region(signal, () => all(path`definitions/${name}/versions`), draw, { on: /^definition\./ }),
  ];
}
