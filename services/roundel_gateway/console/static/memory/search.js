// Searches documents and memories as an agent would.
import { post } from "../parts/api.js";
import { fill, h } from "../parts/dom.js";
import { select } from "../parts/fields.js";
import { words } from "../parts/format.js";
import { markdown } from "../parts/markdown.js";
import { note } from "../parts/router.js";
import { empty, failure, loading } from "../parts/states.js";
import { part } from "../parts/values.js";

const MODES = [
  ["hybrid", "Words and meaning"],
  ["keyword", "Words"],
  ["vector", "Meaning"],
];

export function search({ query }) {
  const attributes = { type: "search", placeholder: "Search documents and memories", "aria-label": "Search" };
  const input = h("input.grow", { ...attributes, value: query.q ?? "", autofocus: true });
  const mode = select(MODES, { "aria-label": "Match by", onchange: () => run() });
  const results = h("div.stack");
  let turn = 0;

  async function run() {
    const [text, own] = [input.value.trim(), ++turn];
    if (!text)
      return fill(results, empty("Search as your agents do", "The best passages come first, each with its source."));
    note({ q: text });
    fill(results, loading());
    const asked = [post("search", { query: text, mode: mode.value }), post("memories/recall", { query: text })];
    const content = await Promise.all(asked).then(found, (error) => failure(error, run));
    if (own === turn) fill(results, content);
  }

  run();
  const onsubmit = (event) => (event.preventDefault(), run());
  return [h("form.row.wrap", { onsubmit }, input, mode, h("button.primary", "Search")), results];
}

function found([hits, recalled]) {
  const entry = (title, about, text) =>
    h(
      "div.item",
      h(
        "div.meta",
        h("strong", title),
        about.map((each) => each && h("span", each)),
      ),
      h("p.text", text),
    );
  const passages = hits.items.map((hit) => entry(hit.title || hit.document, [hit.place, hit.collection], hit.text));
  const remembered = recalled.items.map((it) => entry(words(it.kind), [it.source ?? it.owner], it.content));
  return [
    hits.note && h("div.hint", markdown(hits.note)),
    passages.length > 0 && part("Passages", h("div.card.items", passages)),
    remembered.length > 0 && part("Memories", h("div.card.items", remembered)),
    !passages.length && !remembered.length && empty("Nothing was found", "Try other words, or upload a document."),
  ];
}
