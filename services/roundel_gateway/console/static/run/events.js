// Every event of a run, in words. The words are fetched only for the part that is in sight.
import { get, path } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { duration } from "../parts/format.js";
import { paced } from "../parts/live.js";
import { virtualList } from "../parts/virtual.js";

const PAGE = 200;

/** Gives the element, with `show(seq)`, and `frameAt(seq)` for an event's frame if it has come. */
export function eventList(signal, record, { onChoice, onFrames }) {
  const frames = [];
  let wanted, shown;

  const fetchWanted = paced(async () => {
    if (frames[wanted] || signal.aborted) return;
    const after = Math.max(wanted - PAGE / 2, 0);
    const { items } = await get(path`runs/${record.id}/timeline`, { after, limit: PAGE });
    for (const frame of items) frames[frame.seq] = frame;
    list.show(record.events.length);
    onFrames();
  }, 30);

  function frameAt(seq) {
    if (!frames[seq]) ((wanted = seq), queueMicrotask(fetchWanted));
    return frames[seq];
  }

  const list = virtualList(signal, "Events", (index) => {
    const { seq, type, step, time } = record.events[index];
    const state = { role: "option", "aria-selected": seq === shown, class: seq > shown && "ahead" };
    return h(
      "div.event",
      { ...state, onclick: () => onChoice(seq) },
      h("span.num.dim", seq),
      h("code.clip", { class: /failed|cancelled/.test(type) ? "bad" : type.startsWith("review") && "warn" }, type),
      h("span.clip", frameAt(seq)?.summary),
      h("span.dim.clip.wide", step?.split("/").at(-1)),
      h("span.num.dim.wide", `+${duration(Date.parse(time) - Date.parse(record.events[0].time))}`),
    );
  });
  list.onkeydown = (event) => {
    const to = { ArrowDown: shown + 1, ArrowUp: shown - 1, Home: 1, End: record.events.length }[event.key];
    if (record.events[to - 1]) (event.preventDefault(), onChoice(to));
  };

  function show(seq, reveal) {
    shown = seq;
    list.show(record.events.length);
    if (reveal) list.reveal(seq - 1);
  }

  return Object.assign(h("div.pane", list), { show, frameAt });
}
