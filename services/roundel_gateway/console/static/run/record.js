// A run's events, and what the page needs that the run's view lacks: its calls, and the answers being written.
import { get, path } from "../parts/api.js";
import { follow } from "../parts/stream.js";

const CALL = /^(model|tool|plugin|memory)\.(requested|completed|failed)$/;
const ENDING = /^run\.(succeeded|failed|cancelled)$/;
const ENDS_A_WAIT = /^(review\.(decided|withdrawn)|run\.resumed)$/;

export class Record {
  /** The event with `seq` is at `seq - 1`. */
  events = [];
  /** By step: its calls of models, tools and memory, and its reviews. Each has the events `first` and `last`. */
  calls = new Map();
  /** By step: the text so far of its open answer. */
  writing = new Map();
  /** `[from, to]`, in ms, in which the run stood still for a person. */
  waits = [];
  #open = new Map();
  #latest = 0;

  constructor(id) {
    this.id = id;
  }

  get ended() {
    return ENDING.test(this.events.at(-1)?.type);
  }

  async load(signal) {
    for (let after = 0; after !== null && !signal.aborted;) {
      const page = await get(path`runs/${this.id}/events`, { after, limit: 10_000 });
      for (const event of page.items) this.#take(event);
      after = page.next;
    }
  }

  follow(signal, { onEvent, onText }) {
    return follow(path`runs/${this.id}/events?deltas=true`, signal, {
      after: this.events.length,
      onEvent: (event) => (this.#take(event), onEvent(event)),
      onDelta: ({ step, offset, text }) => {
        this.writing.set(step, (offset ? (this.writing.get(step) ?? "") : "") + text);
        onText();
      },
    });
  }

  #take(event) {
    this.events.push(event);
    if (event.type !== "run.forked") return this.#place(event, this.id, event.seq);
    let run;
    this.#latest = 0;
    for (const each of event.data?.inherited ?? []) this.#place(each, (run = each.run || run), event.seq);
    if (this.#latest) this.waits.push([this.#latest, Date.parse(event.time)]);
    for (const call of this.#open.values()) call.abandoned = true; // A fork asks anew for what was open.
    this.#open.clear();
    this.#latest = Date.parse(event.time);
  }

  /** `seq` is where it is in this run, which for an inherited event is that of `run.forked`. */
  #place(event, run, seq) {
    const { type, step, data } = event;
    const at = (event.at = Date.parse(event.time));
    if (ENDS_A_WAIT.test(type)) this.waits.push([this.#latest, at]);
    this.#latest = at;
    if (!data) return;
    const begin = (key, kind, name) => {
      const call = { key: `${run}:${event.seq}`, run, step, kind, name, seq, first: event, requests: [], reviews: [] };
      this.#open.set(key, call);
      if (!this.calls.has(step)) this.calls.set(step, []);
      this.calls.get(step).push(call);
      return call;
    };
    const end = (key, call = this.#open.get(key)) => {
      if (call) Object.assign(call, { last: event, endSeq: seq });
      this.#open.delete(key);
    };
    const [, kind, verb] = type.match(CALL) ?? [];
    if (kind) {
      const key = data.effect ?? `${step}:${data.request_seq ?? event.seq}`;
      const call = this.#open.get(key) ?? begin(key, kind, data.tool ?? data.model ?? "memory");
      if (verb === "requested") call.requests.push(event);
      else end(key, call);
      if (kind === "model") this.writing.delete(step);
    } else if (type === "review.requested") {
      const review = begin(data.id, "review", "review");
      this.#open.get(data.effect)?.reviews.push(review);
    } else if (type === "review.decided" || type === "review.withdrawn") end(data.id);
  }
}

/** The event that had ended a call by `seq`, if one had. */
export const outcomeAt = (call, seq) => (call.endSeq <= seq ? call.last : undefined);

export function statusAt(call, seq) {
  const last = outcomeAt(call, seq);
  const held = call.kind === "review" || call.reviews.some((review) => review.seq <= seq && !outcomeAt(review, seq));
  if (!last) return call.abandoned ? "cancelled" : held ? "waiting" : "running";
  if (call.kind === "review") return last.data.decision ?? "withdrawn";
  return last.type.endsWith("failed") ? "failed" : "succeeded";
}
