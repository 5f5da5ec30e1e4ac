// Opens a run. A long one takes about as long to fetch as its page's modules do, so both are fetched at once.
import { load } from "../main.js";
import { get, path } from "../parts/api.js";
import { note } from "../parts/router.js";

const PAGE_EVENTS = 10_000;

export default async function openRun(page, id) {
  const { signal, query } = page;
  const [events, run, { runPage }] = await Promise.all([
    eventsOf(id, signal),
    get(path`runs/${id}`),
    load("run/page", signal),
  ]);
  if (signal.aborted) return null;
  if (run.id === id) return runPage(page, events, run);
  note(query, path`/console/runs/${run.id}`); // It was a short id.
  return openRun(page, run.id);
}

async function eventsOf(id, signal) {
  let events = [];
  for (let after = 0; after !== null && !signal.aborted;) {
    const page = await get(path`runs/${id}/events`, { after, limit: PAGE_EVENTS });
    [events, after] = [events.concat(page.items), page.next];
  }
  return events;
}
