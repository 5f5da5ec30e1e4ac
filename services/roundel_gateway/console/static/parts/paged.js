// A list that is shown a page at a time.
import { get } from "./api.js";
import { h } from "./dom.js";
import { region } from "./region.js";

/** As a `region`, of a list's items. */
export function paged(signal, address, query, draw, freshness) {
  const cursors = [];
  const load = () => get(address, { limit: 100, ...query, after: cursors.at(-1) });
  const drawPage = ({ items, next }, refresh) => {
    const turn = (label, move) => h("button", { onclick: () => (move(), refresh()) }, label);
    const back = cursors.length > 0 && turn("Back", () => cursors.pop());
    const on = next && turn("More", () => cursors.at(-1) === next || cursors.push(next));
    return h("div.stack", draw(items, refresh), h("div.row.end", back, on));
  };
  return region(signal, load, drawPage, freshness);
}
