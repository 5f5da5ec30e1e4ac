// One run: as it is, or as it was after any of its events.
import { get, path } from "../parts/api.js";
import { fill, h, refill, whenChanged } from "../parts/dom.js";
import { badge, hasEnded, shortId } from "../parts/format.js";
import { crumbs, heading, switcher } from "../parts/layout.js";
import { every, keepFresh, paced } from "../parts/live.js";
import { markdown } from "../parts/markdown.js";
import { presence } from "../parts/presence.js";
import { keepScroll } from "../parts/scroll.js";
import { may } from "../parts/session.js";
import { action, empty, toast } from "../parts/states.js";
import { part } from "../parts/values.js";
import { pendingReviews } from "../review/card.js";
import { isAgent } from "./ahead.js";
import { awaited, pauseAt } from "./awaited.js";
import { begun, caveatsAt, stateAt } from "./calls.js";
import { commands } from "./commands.js";
import { eventList } from "./events.js";
import { fork } from "./forks.js";
import { aboutCall, aboutEvent, aboutRun, aboutStep } from "./inspector.js";
import { placeIn } from "./place.js";
import { Record } from "./record.js";
import { scrubber } from "./scrubber.js";
import { openWaits, signalCards } from "./signals.js";
import { figures, mistakeNotice, pastNotice, unread } from "./standing.js";
import { waterfall } from "./waterfall.js";

const MOST_WRITING = 3;
const TABS = [
  ["steps", "Steps"],
  ["events", "Events"],
];

/** `latest` is the run's view, and `soFar` are its events. */
export async function runPage(page, soFar, latest) {
  const [{ signal }, { id }] = [page, latest];
  const record = new Record(id, soFar);
  const title = (status, ...more) =>
    crumbs("runs", latest.target, h("code.id", { title: id }, shortId(id)), badge(status), more);
  if (latest.erased) {
    const text = "Only its target, status, usage and times are left.";
    return [heading(title(latest.status)), h("p.meta", figures(latest)), empty("This run was erased", text)];
  }

  const place = placeIn(page, record, latest);
  /** The run's view at the slider, or at where that last was. Null while the page follows the run. */
  let past = place.at && (await get(path`runs/${id}`, { at: place.at }));
  let inspected;

  const [head, meta, then] = [h("div"), h("span.meta"), h("div.past")];
  const [notices, signals, writing, about] = [h("div.stack"), h("div.stack.reviews"), h("div.stack"), h("div.stack")];
  const waiting = h("p.awaited", { role: "status" });
  const steps = waterfall(signal, record, { closed: place.closed, onChoice: choose, onFold: place.keep });
  const events = eventList(signal, record, { onChoice: move, onFrames: () => draw() });
  const forkHere =
    may("member") && action("Fork from here", () => fork(record, latest, place.at ?? record.events.length));
  const slider = scrubber(signal, move, forkHere);
  const reviews = hasEnded(latest) ? h("div") : pendingReviews(signal, id);
  const showHead = whenChanged(head, ({ run, status, tag }) =>
    heading(title(status, tag && h("span.tag", tag)), commands(record, run)),
  );
  const showMeta = whenChanged(meta, figures);
  const showThen = whenChanged(then, (shown) => shown && pastNotice(shown, () => move(Infinity)));
  const showNotices = whenChanged(notices, ([cause, all]) => [cause && mistakeNotice(cause), unread(id, all)]);
  const showSignals = whenChanged(signals, (keys) => keys.length > 0 && signalCards(record, openWaits(record)));

  const fetchPast = paced(async () => {
    if (place.at === null || past?.seq === place.at || signal.aborted) return;
    const view = await get(path`runs/${id}`, { at: place.at });
    past = place.at && view;
    draw();
  }, 40);

  function move(seq) {
    place.keep({ at: seq < record.events.length ? seq : null });
    if (place.at === null) past = null;
    draw(true);
    fetchPast();
  }

  function choose(key) {
    place.keep({ chosen: key === place.chosen ? null : key });
    draw();
    revealInspector();
  }

  /** A review may fill the column. */
  function revealInspector() {
    beside.scrollTop = place.chosen ? beside.lastChild.offsetTop - beside.offsetTop : 0;
  }

  function draw(reveal) {
    const view = past || latest;
    const seq = place.at ?? record.events.length;
    const isPast = place.at !== null;
    drawStanding(view, isPast);
    showThen(isPast && { seq, time: record.events[seq - 1].time, status: latest.status });
    showSignals(isPast || hasEnded(latest) ? [] : openWaits(record).map((wait) => wait.key));
    [steps.hidden, events.hidden, reviews.hidden] = [place.tab !== "steps", place.tab !== "events", isPast];
    steps.classList.toggle("behind", isPast && view.seq !== seq);
    if (place.tab === "steps") steps.show(view, latest, place.chosen);
    else events.show(seq, reveal);
    slider.show(seq, record.events.length, events.frameAt(seq)?.summary);
    inspect(view, seq);
    showWriting();
  }

  function drawStanding(view, isPast) {
    const { target, status, forked_from, retry_of, retried_by } = latest;
    const paused = Boolean(pauseAt(record, record.events.length));
    const hasAgents = Object.values(record.pinned.definitions).some(isAgent);
    const pausing = paused && !hasEnded(latest) && status !== "paused" && "pause pending";
    const run = { id, target, status, forked_from, retry_of, retried_by, paused, hasAgents };
    showHead({ run, status: view.status, tag: isPast ? "in the past" : pausing });
    const { created_at, started_by, usage } = view;
    const ended_at = past ? record.events[past.seq - 1].time : view.ended_at;
    showMeta({ forked_from, retry_of, retried_by, created_at, started_by, usage, ended_at });
    showNotices(isPast ? [null, []] : [view.paused_for, view.messages]);
    const sentence = awaited(view, record) ?? "";
    const said = past && sentence ? `Then: ${sentence}` : sentence;
    if (waiting.textContent !== said) fill(waiting, said);
  }

  /** Drawn again only when what it is about has changed, so that a reader keeps their place in it. */
  function inspect(view, seq) {
    const show = (state, content) => inspected !== (inspected = JSON.stringify(state)) && refill(about, content());
    const frame = events.frameAt(seq);
    const { tab, chosen } = place;
    if (tab === "events")
      return show([seq, Boolean(frame)], () => aboutEvent({ event: record.events[seq - 1], frame }));
    const progress = (call) => [call.key, stateAt(call, view.seq), caveatsAt(record, call, view.seq)];
    const step = view.steps.find((each) => each.path === chosen);
    if (step) {
      const handoff = view.handoffs.find((each) => each.target === chosen);
      const retries = view.retries.filter((each) => each.step === chosen);
      const calls = begun(record.calls.get(chosen), view.seq).slice(step.kind === "agent" ? -1 : 0);
      return show([step, handoff, retries, calls.map(progress)], () =>
        aboutStep(record, step, { seq: view.seq, handoff, retries }),
      );
    }
    const call =
      chosen && begun([...record.allCalls, ...record.interventions], view.seq).find((it) => it.key === chosen);
    if (call) return show(progress(call), () => aboutCall(record, call, view.seq));
    show([view.status, view.compensated, record.ended], () => aboutRun(record, view));
  }

  function showWriting() {
    const chosenFirst = ([a], [b]) => (b === place.chosen) - (a === place.chosen);
    const open = place.at ? [] : [...record.writing].sort(chosenFirst).slice(0, MOST_WRITING);
    fill(
      writing,
      open.map(([step, text]) => part(`${step} is writing`, h("div.writing", markdown(text)))),
    );
  }

  const isFinal = () => (latest.status === "succeeded" || latest.retried_by) && latest.seq === record.events.length;
  const refresh = keepFresh(signal, { seconds: 5, now: false }, async () => {
    fetchPast();
    if (!isFinal()) latest = await get(path`runs/${id}`);
    draw();
  });
  if (!record.ended || !hasEnded(latest)) {
    const onText = paced(async () => showWriting(), 60);
    record.follow(signal, { onEvent: refresh, onText }).catch((error) => toast(error.message, "bad"));
    every(signal, 1, () => hasEnded(latest) || place.at || steps.hidden || steps.show(latest, latest, place.chosen));
    refresh();
  }
  draw();
  if (place.isLinked) requestAnimationFrame(() => (steps.reveal(), revealInspector()));

  const tabs = switcher(TABS, place.tab, (tab) => (place.keep({ tab }), draw(true)));
  const beside = h("aside.beside", reviews, signals, h("div.card.inspector", writing, about));
  keepScroll(beside, "inspector", signal);
  return [
    head,
    h("div.meta", meta, presence(signal, { run: id })),
    notices,
    h("div.run", h("section.card.trace", h("div.row.top", tabs, waiting), then, steps, events, slider), beside),
  ];
}
