// One run: as it is, or as it was after any of its events.
import { get, path } from "../parts/api.js";
import { fill, h, refill, whenChanged } from "../parts/dom.js";
import { badge, hasEnded, shortId } from "../parts/format.js";
import { crumbs, heading, switcher } from "../parts/layout.js";
import { every, keepFresh, paced } from "../parts/live.js";
import { markdown } from "../parts/markdown.js";
import { presence } from "../parts/presence.js";
import { note } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, empty, toast } from "../parts/states.js";
import { part } from "../parts/values.js";
import { pendingReviews } from "../review/card.js";
import { commands, fork } from "../run/commands.js";
import { eventList } from "../run/events.js";
import { aboutCall, aboutEvent, aboutRun, aboutStep } from "../run/inspector.js";
import { Record, statusAt } from "../run/record.js";
import { scrubber } from "../run/scrubber.js";
import { awaited, figures, unread } from "../run/standing.js";
import { waterfall } from "../run/waterfall.js";

const MOST_WRITING = 3;

export default async function runPage({ signal, query }, id) {
  const record = new Record(id);
  let [latest] = await Promise.all([get(path`runs/${id}`), record.load(signal)]);
  const title = (run) => crumbs("runs", run.target, h("code.id", { title: id }, shortId(id)), badge(run.status));
  if (latest.erased) {
    const text = "Only its target, status, usage and times are left.";
    return [heading(title(latest)), h("p.meta", figures(latest)), empty("This run was erased", text)];
  }

  /** `at` is the event that the slider is on, or null while the page follows the run. `past` is the run's view then. */
  let at = record.events[query.at - 1]?.seq ?? null;
  let past;
  let chosen = query.step;
  let tab = "steps";
  let inspected;

  const [head, meta, messages, writing, about] = [
    h("div"),
    h("span.meta"),
    h("div.stack"),
    h("div.stack"),
    h("div.stack"),
  ];
  const waiting = h("p.awaited", { role: "status" });
  const steps = waterfall(signal, record, choose);
  const events = eventList(signal, record, { onChoice: move, onFrames: () => draw() });
  const forkHere = may("member") && action("Fork from here", () => fork(record, at ?? record.events.length));
  const slider = scrubber(signal, move, forkHere);
  const reviews = hasEnded(latest) ? h("div") : pendingReviews(signal, id);
  const showHead = whenChanged(head, ({ run, paused, shown }) =>
    heading(title({ ...run, status: shown }), commands(run, paused)),
  );
  const showMeta = whenChanged(meta, figures);
  const showMessages = whenChanged(messages, (all) => unread(id, all));

  const fetchPast = paced(async () => {
    if (at === null || past?.seq === at || signal.aborted) return;
    past = await get(path`runs/${id}`, { at });
    draw();
  }, 40);
  const remember = paced(async () => signal.aborted || note({ at, step: chosen }), 400);

  function move(seq) {
    at = seq < record.events.length ? seq : null;
    if (at === null) past = null;
    draw(true);
    fetchPast();
    remember();
  }

  function choose(key) {
    chosen = key === chosen ? null : key;
    draw();
    remember();
  }

  function draw(reveal) {
    const view = (at && past) || latest;
    const seq = at ?? record.events.length;
    const { target, status, forked_from, created_at, ended_at, started_by, usage } = view;
    const paused =
      record.events.findLast(({ type }) => type === "run.paused" || type === "run.resumed")?.type === "run.paused";
    showHead({ run: { id, target, forked_from, status: latest.status }, paused, shown: status });
    showMeta({ forked_from, created_at, started_by, usage, ended_at: at ? record.events[at - 1].time : ended_at });
    showMessages(at ? [] : view.messages);
    const sentence = awaited(view, record) ?? (at ? "It had ended." : "");
    if (waiting.textContent !== sentence) fill(waiting, sentence);
    [steps.hidden, events.hidden, reviews.hidden] = [tab !== "steps", tab !== "events", at !== null];
    if (tab === "steps") steps.show(view, latest, chosen);
    else events.show(seq, reveal);
    slider.show(seq, record.events.length, events.frameAt(seq)?.summary);
    inspect(view, seq);
    showWriting();
  }

  /** Drawn again only when what it is about has changed, so that a reader keeps their place in it. */
  function inspect(view, seq) {
    const show = (state, content) => inspected !== (inspected = JSON.stringify(state)) && refill(about, content());
    const frame = events.frameAt(seq);
    if (tab === "events")
      return show([seq, Boolean(frame)], () => aboutEvent({ event: record.events[seq - 1], frame }));
    const step = view.steps.find((each) => each.path === chosen);
    const begun = (calls = []) => calls.filter((each) => each.seq <= view.seq);
    const progress = (call) => [call.key, statusAt(call, view.seq)];
    if (step) {
      const known = { step, handoff: view.handoffs.find((each) => each.target === chosen) };
      const [retries, calls] = [view.retries.filter((each) => each.step === chosen), begun(record.calls.get(chosen))];
      return show([known, retries, calls.slice(-1).map(progress)], () =>
        aboutStep({ ...known, retries, calls, seq: view.seq }),
      );
    }
    const call = chosen && begun([...record.calls.values()].flat()).find((each) => each.key === chosen);
    if (call) return show(progress(call), () => aboutCall({ call, seq: view.seq }));
    show([view.status], () => [
      aboutRun(view),
      h("p.hint", "Choose a step or a call to see its prompt, arguments and result."),
    ]);
  }

  function showWriting() {
    const open = at
      ? []
      : [...record.writing].sort(([a], [b]) => (b === chosen) - (a === chosen)).slice(0, MOST_WRITING);
    fill(
      writing,
      open.map(([step, text]) => part(`${step} is writing`, h("div.writing", markdown(text)))),
    );
  }

  const refresh = keepFresh(signal, { seconds: 5, now: false }, async () => {
    if (hasEnded(latest) && latest.seq === record.events.length) return draw();
    latest = await get(path`runs/${id}`);
    fetchPast();
    draw();
  });
  if (!record.ended || !hasEnded(latest)) {
    const onText = paced(async () => showWriting(), 60);
    record.follow(signal, { onEvent: refresh, onText }).catch((error) => toast(error.message, "bad"));
    every(signal, 1, () => hasEnded(latest) || at || steps.hidden || steps.show(latest, latest, chosen));
    refresh();
  }
  fetchPast();
  draw();

  const tabs = switcher(
    [
      ["steps", "Steps"],
      ["events", "Events"],
    ],
    tab,
    (name) => ((tab = name), draw(true)),
  );
  return [
    head,
    h("div.meta", meta, presence(signal, { run: id })),
    messages,
    h(
      "div.run",
      h("section.card.trace", h("div.row.top", tabs, waiting), steps, events, slider),
      h("aside.beside", reviews, h("div.card.inspector", writing, about)),
    ),
  ];
}
