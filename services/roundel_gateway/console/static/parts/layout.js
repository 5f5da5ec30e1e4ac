// What pages are laid out with: headings, tabs and tables.
import { path } from "./api.js";
import { h } from "./dom.js";
import { capital, shortId } from "./format.js";
import { go } from "./router.js";

export const heading = (title, ...actions) =>
  h("header.heading", typeof title === "string" ? h("h1", title) : title, h("div.row.wrap", actions));

export const crumbs = (section, title, ...more) =>
  h("div.crumbs", h("a", { href: `/console/${section}` }, capital(section)), h("span", "/"), h("h1", title), more);

export const runLink = (id, label = shortId(id)) => h("a", { href: path`/console/runs/${id}` }, label);

export const toolbar = (text, ...actions) => h("div.toolbar", h("p.dim", text), h("div.row.wrap", actions));

/** A page of several views, each with an address of its own. */
export async function tabbed(title, views, page, shown = Object.keys(views)[0]) {
  const tab = (name) => {
    const href = `/console/${title.toLowerCase()}/${name}`;
    return h("a", { href, "aria-current": name === shown ? "page" : null }, capital(name));
  };
  return [heading(title), h("nav.tabs", Object.keys(views).map(tab)), await views[shown](page)];
}

/** Buttons of which one is chosen. */
export function switcher(options, chosen, onChoice, tag = "div.segments") {
  const choose = (value) => {
    buttons.forEach((button, nth) => (button.ariaPressed = options[nth][0] === value));
    onChoice(value);
  };
  const buttons = options.map(([value, label]) =>
    h("button", { type: "button", "aria-pressed": value === chosen, onclick: () => choose(value) }, label),
  );
  return h(tag, buttons);
}

/**
 * A column is `[head, cell, classes]`. `num` aligns right and `grow` is clipped. On a phone, `wide` is left out and
 * `wraps` gives way to the others.
 */
export function table(columns, items, href) {
  const row = (item) => {
    const onclick = href && ((event) => event.target.closest("a, button") || go(href(item)));
    const cells = columns.map(([, cell, classes]) => h("td", { class: classes }, cell(item)));
    return h("tr", { class: href && "leads", onclick }, cells);
  };
  const heads = h(
    "tr",
    columns.map(([head, , classes]) => h("th", { class: classes }, head)),
  );
  return h("div.card.scrolls", h("table.list", h("thead", heads), h("tbody", items.map(row))));
}
