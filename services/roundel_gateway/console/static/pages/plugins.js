// The workspace's plugins, and the marketplace that they and ready-made teams come from.
import { all, download, path, post, put, remove } from "../parts/api.js";
import { ask, destroy } from "../parts/dialogs.js";
import { h } from "../parts/dom.js";
import { badge, capital, words } from "../parts/format.js";
import { tabbed, toolbar } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { go } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, empty, notice, problem } from "../parts/states.js";
import { facts } from "../parts/values.js";

const MEANINGS = {
  read_workspace: "read the workspace's definitions and runs, and the values that it has stored",
  write_workspace: "store and delete values of its own in the workspace",
  read_graph: "read the knowledge graph",
  write_graph: "add to the knowledge graph, with documents that searches find too",
  run_tools: "call tools, under their usual permissions",
  run_skills: "run skills",
  run_workflows: "run workflows and teams",
  run_agents: "run agents",
  network: "make HTTP requests to public addresses, and those under http.allow",
  manage_memory: "search, add and delete memories",
};

export default (page, view) => tabbed("Plugins", { installed, marketplace }, page, view);

const isInstalled = ({ status }) => ["installed", "enabled", "disabled"].includes(status);
const granted = (ticks) => Object.keys(ticks).filter((name) => ticks[name]);
const permissions = (manifest, grants = []) =>
  manifest.permissions.map((name) => ({
    name,
    type: "check",
    value: grants.includes(name),
    label: `It may ${MEANINGS[name] ?? name}`,
  }));

function card({ id, errors, manifest }, { name, version, author, description }, tag, rows, buttons) {
  const offers = Object.entries(manifest?.provides ?? {}).map(([kind, its]) => [
    capital(kind),
    its.map((it) => it.name ?? it).join(", "),
  ]);
  return h(
    "article.card.stack.padded",
    h(
      "div",
      h("div.toolbar", h("h2", name || id), tag),
      h(
        "p.meta",
        [id, version, author].map((each) => each && h("span", each)),
      ),
    ),
    description && h("p.dim", description),
    errors.length > 0 && problem({ errors }),
    facts(...offers, ...rows),
    h("div.row.wrap", buttons),
  );
}

function installed({ signal }) {
  function draw(plugins, refresh) {
    const one = (plugin) => {
      const { id, status, manifest, grants, reason } = plugin;
      const verb = status === "enabled" ? "disable" : "enable";
      const asking = { title: `What ${id} may do`, fields: permissions(manifest, grants), submit: "Save" };
      const grant = () =>
        ask(asking, (ticks) => put(path`plugins/${id}/grants`, { grants: granted(ticks) }).then(refresh));
      const buttons = [
        action(capital(verb), () => post(path`plugins/${id}/${verb}`).then(refresh)),
        manifest.permissions.length > 0 && action("Permissions", grant),
        destroy("Uninstall", id, "All that it provided and stored goes with it.", () =>
          remove(path`plugins/${id}`).then(refresh),
        ),
      ];
      const rows = [
        ["Granted", grants.map(words).join(", ") || "nothing"],
        ["Not granted", manifest.permissions.flatMap((it) => (grants.includes(it) ? [] : words(it))).join(", ")],
        ["Disabled", reason && notice("warn", reason)],
      ];
      return card(plugin, manifest, badge(status), rows, may("admin") && buttons);
    };
    const found = plugins.filter((plugin) => isInstalled(plugin) && plugin.manifest);
    const browse = h("a", { href: "/console/plugins/marketplace" }, "Browse the marketplace");
    return found.length ? h("div.cards", found.map(one)) : empty("No plugins are installed", browse);
  }
  return region(signal, () => all("plugins"), draw, { seconds: 15 });
}

function marketplace({ signal }) {
  function draw([bundles, plugins, stored], refresh) {
    const one = (bundle) => {
      const { id, kind, origin, manifest, definitions, triggers, errors, digest } = bundle;
      const present = kind === "plugin" ? plugins.find((each) => each.id === id && isInstalled(each)) : null;
      const offered = may(kind === "plugin" ? "admin" : "member") && !errors.length && present?.digest !== digest;
      const again = kind !== "plugin" && stored.includes(id);
      const drop = () => remove(path`marketplace/${id}`).then(refresh);
      const buttons = [
        offered
          ? action(present ? "Upgrade" : again ? "Install again" : "Install", () => install(bundle, present))
          : present && badge("ok", "Installed"),
        again && h("a.button.quiet", { href: path`/console/definitions/${id}` }, "Open"),
        may("member") &&
          !errors.length &&
          action("Export", () => download(path`marketplace/${id}/export`, `${id}.tar.gz`), { class: "quiet" }),
        may("admin") && origin === "imported" && destroy("Remove", id, "What was installed from it stays.", drop),
      ];
      const rows = [
        ["Holds", !manifest && definitions.join(", ")],
        ["Asks for", manifest?.permissions.map(words).join(", ")],
        ["Starts by itself", triggers.join(", ")],
      ];
      return card(bundle, bundle, h("span.tag", kind), rows, buttons);
    };
    return bundles.length ? h("div.cards", bundles.map(one)) : empty("The marketplace is empty");
  }

  const names = async () => (await all("definitions")).map(({ name }) => name);
  const list = region(signal, () => Promise.all([all("marketplace"), all("plugins"), names()]), draw);
  const fields = [{ name: "files", label: "A .tar.gz or a .zip", type: "file", required: true }];
  const take = () =>
    ask(
      { title: "Import a bundle", text: "It is offered here. Nothing is installed yet.", fields, submit: "Import" },
      ({ files }) => {
        const body = new FormData();
        body.append("file", files[0]);
        return post("marketplace", body).then(list.refresh);
      },
    );
  return [
    toolbar("Plugins, teams and workflows that are ready to install.", may("admin") && action("Import a bundle", take)),
    list,
  ];
}

/** With the digest of what was shown, so that nothing else can be installed in its place. */
async function install({ id, digest, manifest, triggers }, present) {
  const replace = { name: "replace", type: "check", label: "Replace definitions of the same names that differ" };
  const text = [
    manifest
      ? "It gets only the permissions that you tick, and does nothing until it is enabled. "
      : "Its definitions are stored here. ",
    triggers.length > 0 && `These then start by themselves, in your name: ${triggers.join(", ")}.`,
  ];
  const fields = manifest ? permissions(manifest, present?.grants) : [replace];
  const done = await ask({ title: `Install ${id}`, text, fields, submit: "Install" }, (ticks) =>
    post(path`marketplace/${id}/install`, { digest, ...(manifest ? { grants: granted(ticks) } : ticks) }),
  );
  if (done) go(manifest ? "/console/plugins/installed" : path`/console/definitions/${id}`);
}
