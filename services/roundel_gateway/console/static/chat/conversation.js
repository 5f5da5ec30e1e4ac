// What was said in a thread, with the answer that is being written and the reviews that it waits for.
import { all, get, path, post } from "../parts/api.js";
import { fill, h, whenChanged } from "../parts/dom.js";
import { hasEnded } from "../parts/format.js";
import { keepFresh, paced } from "../parts/live.js";
import { markdown } from "../parts/markdown.js";
import { may } from "../parts/session.js";
import { action, failure, loading } from "../parts/states.js";
import { pendingReviews } from "../review/card.js";
import { Record } from "../run/record.js";
import { log } from "./log.js";
import { turn } from "./turn.js";

const MOST_TURNS = 200;
const REPLIES = ":scope > :is(.prose, .notice)";

/** Gives the element, with the methods `refresh` and `toEnd`. `onRuns` is given the thread's runs as they change. */
export function conversation(signal, thread, ifEmpty, onRuns) {
  const [before, history, writing, stop] = [h("div.stack"), h("div.stack"), h("div.stack"), h("div.row.stop")];
  const turns = new Map();
  let watched, drawn;
  const current = () => watched?.id;
  const reviews = pendingReviews(signal, current, (card) => element.arrived(card));
  const element = log(signal, `chat ${thread}`, fill(before, loading()), history, writing, reviews, stop);

  async function load() {
    const { items, next } = await get("runs", { thread, limit: MOST_TURNS });
    const state = JSON.stringify(items.map(({ id, seq, erased }) => [id, seq, erased]));
    if (state === drawn) return;
    const messages = Map.groupBy(items.length ? await all(path`threads/${thread}/messages`) : [], (each) => each.run);
    if (signal.aborted) return;
    const older = next && h("p.hint", `The last ${items.length} turns are shown.`);
    fill(before, !items.length && ifEmpty, older);
    const reply = draw(items.reverse(), messages);
    watch(items.find((run) => !hasEnded(run))?.id);
    if (drawn && reply) element.arrived(reply);
    drawn = state;
    onRuns(items);
  }

  /** Gives the last reply that is new. */
  function draw(runs, messages) {
    let reply;
    for (const [id, { place }] of turns) if (!runs.some((run) => run.id === id)) (place.remove(), turns.delete(id));
    for (const { seq, usage, ...run } of runs) {
      if (!turns.has(run.id)) {
        const place = history.appendChild(h("div.stack"));
        turns.set(run.id, { place, show: whenChanged(place, turn) });
      }
      const { place, show } = turns.get(run.id);
      const had = [...place.querySelectorAll(REPLIES)];
      show({ run, messages: messages.get(run.id) ?? [] });
      const has = [...place.querySelectorAll(REPLIES)];
      element.redrawn(had.at(-1), has[had.length - 1]);
      reply = has.slice(had.length).at(-1) ?? reply;
    }
    return reply;
  }

  function watch(id) {
    if (id === current()) return;
    watched?.life.abort();
    watched = id && { id, life: new AbortController() };
    fill(writing, id && beingWritten(AbortSignal.any([signal, watched.life.signal]), id, element));
    fill(stop, id && may("member") && action("Stop", () => post(path`runs/${id}/cancel`), { class: "quiet" }));
    reviews.refresh();
  }

  element.refresh = keepFresh(signal, { on: /^run\./, seconds: 10 }, () =>
    load().catch((error) => drawn || fill(before, failure(error, element.refresh))),
  );
  return element;
}

function beingWritten(signal, id, { refresh, arrived }) {
  const record = new Record(id);
  const writing = h("div.writing");
  const onText = paced(async () => {
    const begins = !writing.hasChildNodes() && record.writing.size > 0;
    fill(writing, [...record.writing.values()].slice(0, 3).map(markdown));
    if (begins && !signal.aborted) arrived(writing);
  }, 60);
  record.follow(signal, { onEvent: () => (refresh(), onText()), onText }).catch(refresh);
  return writing;
}
