// All that is known of the run, or of one step, call or event, as of the event that is shown.
import { get, path } from "../parts/api.js";
import { fill, h } from "../parts/dom.js";
import { badge, capital, clock, count, dot, duration, money, number, toneOf, words } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { runLink, switcher } from "../parts/layout.js";
import { loading, notice, problem } from "../parts/states.js";
import { attachments, exact, facts, fields, part, rich, verbatim } from "../parts/values.js";
import { PAST } from "../review/wording.js";
import { outcomeAt, statusAt } from "./record.js";

const MOST_MESSAGES = 60;

const title = (kind, name, status) =>
  h("header.row", icon(kind), h("h2.clip", name), status && badge(status, PAST[status]));
const error = (failure) => failure && notice("bad", h("div", h("code", failure.code), " ", failure.message));
const given = (label, value, draw = fields) => value != null && part(label, draw(value));

export function aboutRun(view) {
  return [
    error(view.error),
    given("Output", view.output, rich),
    given("Input", view.input),
    Object.keys(view.metadata).length > 0 && given("Metadata", view.metadata),
    facts(
      ["Run", h("code", view.id)],
      ["Thread", view.thread],
      ["Started", new Date(view.created_at).toLocaleString()],
    ),
  ];
}

/** `calls` are those of the step that had begun. */
export function aboutStep({ step, handoff, retries, calls, seq }) {
  const retry = (each) => h("li", h("strong", `Attempt ${each.attempt}`), `followed: ${each.error.message}`);
  const made = calls.filter((call) => call.kind !== "review");
  const which = (call) => (made.length > 1 ? ` of call ${made.indexOf(call) + 1}` : "");
  const asked = calls.findLast((call) => call.kind === "model");
  return [
    title(step.kind, step.id, step.status),
    facts(
      ["Path", h("code", step.path)],
      [capital(step.kind), step.kind !== "review" && step.name],
      ["Took", step.duration != null && duration(1000 * step.duration)],
      ["Attempt", step.attempt > 1 && step.attempt],
      ["Confidence", step.confidence],
    ),
    error(step.error),
    given(step.kind === "tool" ? "Arguments" : "Input", step.input),
    given("Output", step.output, rich),
    retries.length > 0 && part("Retries", h("ul.votes", retries.map(retry))),
    step.kind !== "agent" && calls.map((call) => [stages(outcomeAt(call, seq), which(call)), verdict(call, seq)]),
    handoff &&
      part(
        "Handoff",
        facts(["From", h("code", handoff.source)], ["Why", handoff.reason], ["Status", badge(handoff.status)]),
      ),
    handoff && given("Context packet", handoff.packet, (packet) => h("div.part.packet", fields(packet))),
    asked && prompt("Its last prompt", asked),
  ];
}

export function aboutCall({ call, seq }) {
  const last = outcomeAt(call, seq);
  const { usage, message, result, passages, partial, note, adopted } = last?.data ?? {};
  const { data } = call.requests.findLast((each) => each.seq <= seq) ?? call.first;
  return [
    title(call.kind, call.name, statusAt(call, seq)),
    facts(
      ["Step", h("code", call.step)],
      ["Took", last && duration(last.at - call.first.at)],
      ["Tokens", usage && `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`],
      ["Cost", usage?.cost_usd ? money(usage.cost_usd) : null],
      ["In place of", data.instead_of],
      ["Effect", data.effect && h("code", data.effect)],
      ["Inherited from", call.seq !== call.first.seq && runLink(call.run)],
    ),
    error(last?.data.error),
    adopted && notice("", "It did not run. The fork took this result over."),
    call.kind === "review" && [given("Asked", data.message, exact), fields(data.context), verdict(call, seq)],
    given("Arguments", data.arguments),
    given("Query", data.query),
    note && h("p.dim", note),
    given("Result", result ?? passages),
    given("Answer", message?.text || partial, rich),
    message?.tool_calls.map((each) => given(`Calls ${each.name}`, each.arguments)),
    stages(last),
    call.kind === "model" && prompt("Prompt", call),
  ];
}

export function aboutEvent({ event, frame }) {
  return [
    title("runs", event.type),
    frame && h("p", frame.summary, frame.why && h("span.dim", ` ${frame.why}`)),
    facts(["Event", event.seq], ["At", event.time], ["Step", event.step && h("code", event.step)], ["By", event.actor]),
    given("Data", event.data, verbatim),
  ];
}

function stages(outcome, which = "") {
  const stage = ({ stage, status, duration_ms, error, grant }) =>
    h(
      "li",
      dot(status),
      h("span", words(stage)),
      h("span.dim.clip", { class: toneOf(status) }, error ?? grant ?? status),
      h("span.num.dim", `${duration_ms} ms`),
    );
  return outcome?.data.stages?.length > 0 && part(`Pipeline${which}`, h("ol.stages", outcome.data.stages.map(stage)));
}

function verdict(call, seq) {
  if (call.kind !== "review") return null;
  const { votes = [], value } = outcomeAt(call, seq)?.data ?? {};
  const vote = ({ principal, decision, at, feedback }) =>
    h("li", badge(decision, PAST[decision]), h("strong", principal), clock(at), feedback && h("q", feedback));
  const link = h("a", { href: path`/console/inbox/${call.first.data.id}` }, "Open the review");
  return [part("Review", h("ul.votes", votes.map(vote)), link), given("Changed to", value)];
}

function prompt(label, { run, first }) {
  const body = h("div.stack");
  let turn = 0;
  async function show(form) {
    const own = ++turn;
    fill(body, loading());
    const loaded = get(path`runs/${run}/prompts/${first.seq}`, { neutral: form === "read" });
    const content = await loaded.then(form === "read" ? conversation : (sent) => verbatim(sent), problem);
    if (own === turn) fill(body, content);
  }
  setTimeout(() => body.isConnected && show("read"), 120); // Not for each row that the arrow keys pass.
  return part(
    label,
    switcher(
      [
        ["read", "Messages"],
        ["sent", "Exactly as sent"],
      ],
      "read",
      show,
    ),
    body,
  );
}

function conversation({ system, messages, tools }) {
  const said = (role, ...content) => h("div.said", h("span.tag", role), content);
  const called = ({ name, arguments: given }) => verbatim(`${name}(${JSON.stringify(given)})`);
  const earlier = messages.length - MOST_MESSAGES;
  return [
    system && said("system", verbatim(system)),
    earlier > 0 && h("p.hint", `“Exactly as sent” has ${count(earlier, "earlier message")}.`),
    messages
      .slice(-MOST_MESSAGES)
      .map((each) =>
        said(each.role, each.text && verbatim(each.text), each.tool_calls?.map(called), attachments(each.attachments)),
      ),
    tools.length > 0 && h("p.hint", `Tools offered: ${tools.map((each) => each.name).join(", ")}`),
  ];
}
