// A run's events, and what the page needs that the run's view lacks: its calls, and the answers being written.
import { path } from "../parts/api.js";
import { follow } from "../parts/stream.js";
import { IdleTime } from "./idle.js";

const ENDING = /^run\.(succeeded|failed|cancelled)$/;
const ENDS_A_WAIT =
  /^(review\.(decided|withdrawn)|run\.resumed|timer\.(fired|cancelled)|signal\.(received|cancelled))$/;
const ENDS_A_DELAY = /^(step|retry|budget|review)\.|\.requested$/;

/**
 * A call is anything that begins with one event, `first`, and ends with another, `last`. Its `kind` is model, tool,
 * plugin, memory, review, timer, signal, delay, message or pause. Each event gains `at`, its time in ms; `nth`, its
 * place among all; and `place`, its `seq` in this run, which for an inherited event is that of `run.forked`.
 */
export class Record {
  /** The event with `seq` is at `seq - 1`. */
  events = [];
  /** By step: its calls. */
  calls = new Map();
  /** The calls that people made on the run: messages and pauses. */
  interventions = [];
  /** By path: the events `first`, `attempt`, `interrupted` and `last` of each step. */
  steps = new Map();
  /** By the `effect` of a write: the events `first` and `last` of its compensation. */
  compensations = new Map();
  /** By `effect`: what the write gate knew of the calls before this run's. */
  earlier = new Map();
  /** What the run has pinned, at its start and since. */
  pinned = { definitions: {}, versions: {}, tools: {} };
  /** By step: the text so far of its open answer. */
  writing = new Map();
  /** `[from, to]`, in ms, in which the run stood still for a person, a timer or a signal. */
  waits = [];
  idle = new IdleTime();
  #open = new Map();
  #delays = new Map();
  #latest;

  constructor(id, events = []) {
    this.id = id;
    for (const event of events) this.#take(event);
  }

  get ended() {
    return ENDING.test(this.events.at(-1)?.type);
  }

  get allCalls() {
    return [...this.calls.values()].flat();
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
    let run;
    if (event.type === "run.forked")
      for (const each of event.data?.inherited ?? []) this.#place(each, (run = each.run || run), event.seq);
    this.#place(event, this.id, event.seq);
  }

  #place(event, run, place) {
    const { type, step, data } = event;
    const before = this.#latest;
    const at = event.time === before?.time ? before.at : Date.parse(event.time);
    this.#latest = Object.assign(event, { at, place, nth: (before?.nth ?? 0) + 1 });
    if (ENDS_A_WAIT.test(type)) this.waits.push([before.at, at]);
    if (!data) return;
    if (this.#delays.has(step) && ENDS_A_DELAY.test(type)) this.#end(this.#delays, step, event);
    const dot = type.indexOf(".");
    const [kind, verb] = [type.slice(0, dot), type.slice(dot + 1)];
    switch (kind) {
      case "model":
      case "tool":
      case "plugin":
      case "memory":
      case "timer":
      case "signal":
        return this.#ofACall(event, run, kind, verb);
      case "review":
        return this.#ofAReview(event, run, verb);
      case "step":
        return this.#ofAStep(event, verb);
      case "run":
        return this.#ofTheRun(event, run, verb);
      case "retry":
      case "budget":
        return (kind === "budget" || data.model) && this.#begin(this.#delays, step, event, run, "delay");
      case "message":
        if (verb === "received") return this.#begin(this.#open, data.id, event, run, kind);
        return this.#end(this.#open, data.id, event);
      case "compensation":
        if (verb === "started") return this.compensations.set(data.effect, { first: event });
        return Object.assign(this.compensations.get(data.effect) ?? {}, { last: event });
    }
  }

  #ofACall(event, run, kind, verb) {
    const { step, data } = event;
    const key = data.effect ?? data.request_seq ?? event.seq;
    const call = this.#open.get(key) ?? this.#begin(this.#open, key, event, run, kind);
    if (verb === "requested") call.requests.push(event);
    else if (verb === "held") call.holds.push(event);
    else if (!["admitted", "started", "awaited"].includes(verb)) this.#end(this.#open, key, event);
    if (data.earlier) this.earlier.set(data.earlier.effect, data.earlier);
    if (kind === "model") this.writing.delete(step);
  }

  #ofAReview(event, run, verb) {
    const { id, effect } = event.data;
    if (verb === "decided" || verb === "withdrawn") return this.#end(this.#open, id, event);
    if (!this.#open.has(id)) {
      const review = this.#begin(this.#open, id, event, run, "review");
      this.#open.get(effect)?.reviews.push(review);
    }
    if (verb === "requested") this.#open.get(id).requests.push(event);
  }

  #ofAStep(event, verb) {
    const known = this.steps.get(event.step);
    if (verb === "started") this.steps.set(event.step, { first: known?.first ?? event, attempt: event });
    else if (known) known[verb === "interrupted" ? "interrupted" : "last"] = event;
  }

  #ofTheRun(event, run, verb) {
    const { data, at } = event;
    if (verb === "started" || verb === "pinned")
      for (const [key, known] of Object.entries(this.pinned)) this.pinned[key] = { ...data[key], ...known };
    else if (verb === "queued") this.idle.begin(at);
    else if (verb === "admitted") this.idle.end(at);
    else if (verb === "forked") this.#part(event);
    else if (verb !== "restored") this.#end(this.#open, "pause", event);
    if (verb === "paused") this.#begin(this.#open, "pause", event, run, "pause");
  }

  /** A fork asks anew for what was open, so nothing comes of that in this run. */
  #part({ data, at }) {
    this.idle.begin(Date.parse(data.time));
    if (!data.queued) this.idle.end(at);
    for (const each of data.precedents ?? []) this.earlier.set(each.effect, each);
    for (const [key, call] of this.#open) {
      if (call.kind === "message") continue;
      const list = this.#listOf(call);
      list.splice(list.indexOf(call), 1);
      this.#open.delete(key);
    }
  }

  #begin(open, key, first, run, kind) {
    const { step, seq, data } = first;
    const name = data.tool ?? data.model ?? data.name ?? kind;
    const call = { key: `${run}:${seq}`, run, step, kind, name, first, requests: [], holds: [], reviews: [] };
    open.set(key, call);
    this.#listOf(call).push(call);
    return call;
  }

  #end(open, key, last) {
    if (open.has(key)) open.get(key).last = last;
    open.delete(key);
  }

  #listOf({ kind, step }) {
    if (kind === "message" || kind === "pause") return this.interventions;
    if (!this.calls.has(step)) this.calls.set(step, []);
    return this.calls.get(step);
  }
}
