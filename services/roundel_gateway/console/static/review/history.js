// What has happened before a review: the earlier call that this one may repeat, an edit, and the writes made so far.
import { path } from "../parts/api.js";
import { diff } from "../parts/diff.js";
import { h } from "../parts/dom.js";
import { clock, shortId } from "../parts/format.js";
import { runLink } from "../parts/layout.js";
import { notice } from "../parts/states.js";
import { exact, fields, part } from "../parts/values.js";
import { repeatOf } from "./wording.js";

const OUTCOMES = {
  completed: "It succeeded.",
  failed: "It failed.",
  unknown: "Nobody knows whether it took effect.",
  pending: "It had not ended when this was asked.",
  rejected: "A person rejected it.",
  edited: "A person edited it, to this.",
};

/** Of an earlier call on its run's page. It is known by its step, and by when it was sent or rejected. */
export const addressOf = ({ run, step, time }) => path`/console/runs/${run}?step=${step}&call=${time ?? ""}`;

export function repeatWarning(review) {
  const run = repeatOf(review);
  if (!run) return null;
  const lead = h("strong", "This call has been made already");
  return notice("warn", h("p", lead, ", by the run ", runLink(run), ". If you approve, it is made a second time."));
}

export const besideTheEarlier = ({ context: { earlier } }, details) =>
  earlier ? h("div.side-by-side", h("div.stack", details), earlierCall(earlier)) : details;

function earlierCall({ run, step, time, arguments: given, outcome, result, error }) {
  const title = outcome === "edited" ? "The earlier value" : "The earlier call";
  const place = h("span", "In the run ", h("a", { href: addressOf({ run, step, time }) }, shortId(run)), ", at the step ", exact(step));
  return h(
    "div.stack.earlier",
    part(title, fields(given), h("p", h("strong", OUTCOMES[outcome])), h("p.meta", place, time && clock(time))),
    outcome === "completed" && part("Its result", fields(result)),
    error && part(outcome === "rejected" ? "Why it was rejected" : "Its error", fields(error.message)),
  );
}

export function earlierEdit({ context: { edit } }) {
  if (!edit) return null;
  const link = h("a", { href: path`/console/inbox/${edit.review}` }, "an earlier review");
  const said = h(
    "p",
    h("strong", `${edit.by ?? "A reviewer"} edited this`),
    " in ",
    link,
    ", at ",
    exact(edit.step),
    ".",
  );
  return h("div.part.edit", notice("warn", said), diff(edit.before, edit.after));
}

export function writesSoFar({ context: { writes } }) {
  if (!writes?.length) return null;
  const items = writes.map((write) => h("li", exact(write)));
  return part("Writes so far", h("ul.writes", items));
}
