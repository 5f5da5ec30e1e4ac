// One review, whole. What it asks never changes under a reader's eyes: an edit by someone else must be called up.
import { get, path } from "../parts/api.js";
import { diff, patch } from "../parts/diff.js";
import { fill, h, whenChanged } from "../parts/dom.js";
import { badge, capital, clock, words } from "../parts/format.js";
import { isObject } from "../parts/json.js";
import { runLink } from "../parts/layout.js";
import { keepFresh } from "../parts/live.js";
import { presence } from "../parts/presence.js";
import { notice } from "../parts/states.js";
import { exact, fields, part } from "../parts/values.js";
import { ballot, obstacle } from "./ballot.js";
import { subjectOf } from "./editor.js";
import { earlierCall, repeatWarning, writesSoFar } from "./history.js";
import { outcomeOf, PAST, termsOf, titleOf, whyOf } from "./wording.js";

const TOLD_ELSEWHERE = "tool arguments defaults preview original question choices earlier writes".split(" ");

/** It is given the review as the inbox has it. A run's own copy lacks the votes and the edits. */
export function reviewCard(signal, first) {
  const [body, standing, foot] = [h("div.stack"), h("div.stack"), h("footer")];
  const element = h("article.card.review", body, standing, foot);
  const showStanding = whenChanged(standing, votesOf);
  const looking = first.status === "pending" && presence(signal, { review: first.id });
  let shown, stage;
  let votesCast = 0;

  function show(review) {
    [shown, stage] = [review, null];
    fill(body, question(review, looking));
    update(review);
  }

  function update(review) {
    const open = review.status === "pending";
    if (!open && shown.status === "pending") return show(review);
    showStanding(review);
    const next = !open ? "closed" : review.digest !== shown.digest ? review.digest : (obstacle(review) ?? "open");
    if (stage === (stage = next)) return;
    if (!open) fill(foot, outcome(review));
    else if (review.digest !== shown.digest) {
      const call = h("button", { onclick: () => show(review) }, "Show the new version");
      fill(foot, notice("warn", "Somebody has edited this since you opened it. Read their version first.", call));
    } else if (next !== "open") fill(foot, h("p.dim", next));
    else fill(foot, ballot(shown, { onVoted: (voted) => (votesCast++, show(voted)), onConflict: () => refresh() }));
  }

  const refresh = keepFresh(signal, { on: /^(review|inbox)\./, seconds: 10, now: false }, async () => {
    if (shown.status !== "pending") return;
    const before = votesCast;
    const review = await get(path`reviews/${first.id}`);
    if (before === votesCast) update(review);
  });
  show(first);
  return element;
}

/** The cards of a run's pending reviews. Each stays as it is for as long as it is pending. */
export function pendingReviews(signal, run) {
  const element = h("div.stack.reviews");
  const cards = new Map();
  element.refresh = keepFresh(signal, { on: /^(review|inbox)\./, seconds: 10 }, async () => {
    const { items } = await get("reviews", { run, status: "pending" });
    for (const [id, { card, life }] of cards) {
      if (items.some((review) => review.id === id)) continue;
      life.abort();
      card.remove();
      cards.delete(id);
    }
    for (const review of items.filter(({ id }) => !cards.has(id))) {
      const life = new AbortController();
      const card = reviewCard(AbortSignal.any([signal, life.signal]), review);
      cards.set(review.id, { card, life });
      element.append(card);
    }
  });
  return element;
}

function question(review, looking) {
  const { context, status } = review;
  const given = isObject(context.arguments) ? context.arguments : {};
  const defaults = Object.entries(context.defaults ?? {}).filter(([name]) => !Object.hasOwn(given, name));
  const others = Object.entries(context).filter(([name, value]) => !TOLD_ELSEWHERE.includes(name) && value != null);
  const origin = h("span", `${review.requested_by} started `, runLink(review.run, review.step.split("/")[0]));
  return [
    h(
      "header",
      h("h2", exact(titleOf(review))),
      h("p.meta", origin, h("span", "asked ", clock(review.created_at)), status === "pending" && looking),
    ),
    h("p.dim", whyOf(review)),
    repeatWarning(review),
    "arguments" in context && part("Details", fields(context.arguments)),
    defaults.length > 0 && part("Left at their defaults", fields(Object.fromEntries(defaults))),
    others.map(([name, value]) => part(capital(words(name)), fields(value))),
    context.preview != null && part("What it would do", patch(context.preview)),
    "original" in context && part("What a reviewer changed", diff(context.original, subjectOf(review))),
    earlierCall(review),
    writesSoFar(review),
  ];
}

function votesOf(review) {
  const { votes, policy, status, expires_at } = review;
  const vote = ({ principal, via, decision, at, feedback }) =>
    h(
      "li",
      badge(decision, PAST[decision]),
      h("strong", principal),
      via && `via ${via}`,
      clock(at),
      feedback && h("q", feedback),
    );
  const terms = termsOf(review);
  const title = policy.quorum > 1 && status === "pending" ? `Votes: ${votes.length} of ${policy.quorum}` : "Votes";
  const deadline = status === "pending" && expires_at && clock(expires_at, "left");
  return [
    (terms || votes.length > 0) && part(title, terms && h("p.dim", terms), h("ul.votes", votes.map(vote))),
    deadline && h("p.deadline", deadline, `. With no decision by then, it is ${PAST[policy.on_timeout]}.`),
  ];
}

function outcome(review) {
  const { decision, value, grant } = review;
  const changed = decision === "modify" && (subjectOf(review) == null ? fields(value) : diff(subjectOf(review), value));
  const said = h(
    "p.row",
    badge(decision ?? "withdrawn", capital(outcomeOf(review))),
    grant && "Later calls go ahead unasked.",
  );
  return h("div.stack", said, !("original" in review.context) && changed);
}
