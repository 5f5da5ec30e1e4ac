// Voting. Every decision takes two steps, so that no stray click or key can make one.
import { path, post } from "../parts/api.js";
import { form } from "../parts/dialogs.js";
import { fill, h } from "../parts/dom.js";
import { field } from "../parts/fields.js";
import { may, session } from "../parts/session.js";
import { editor } from "./editor.js";
import { choiceOf } from "./wording.js";

export const KEYS = { approve: "a", modify: "m", reject: "r", retry: "t" };

const REMEMBER = [
  ["", "Ask every time"],
  ["run", "Allow any use of this tool in this run"],
  ["workspace", "Allow any use of this tool in any run, for 24 hours"],
];

const spelt = (name) => name.normalize("NFKC").toLowerCase();
const bare = (name) => spelt(name).replace(/^oidc:(.*?)(#[0-9a-f]{12})?$/, "$1");
const isMe = (name) => spelt(name) === spelt(session.principal);
/** A person of the identity provider, and a key in their name, are barred alike. */
const isNamesake = (name) => bare(name) === bare(session.principal);

/** Why this person cannot vote, if they cannot. */
export function obstacle({ kind, policy, votes, requested_by, barred }) {
  if (!may("reviewer")) return "You may look, but a viewer cannot decide.";
  if (kind === "unknown_outcome") return null;
  if (!may(policy.role) || policy.approvers?.some(isMe) === false) return "Others must decide this one.";
  const lacking = [policy.group ?? []].flat().filter((group) => !session.groups?.includes(group));
  if (lacking.length) return `Only people who have signed in as members of ${lacking.join(" and ")} can decide this one.`;
  if (policy.exclude_requester && isNamesake(requested_by)) return "You started this run, so others must decide.";
  if (policy.exclude_requester && barred?.some(isNamesake)) return "You started a related run, so others must decide.";
  if (votes.some((vote) => isMe(vote.principal))) return "You have voted. It waits for the others.";
  return null;
}

/** For the review as it is shown. Its digest goes with the vote, whatever has become of it since. */
export function ballot(review, { onVoted, onConflict }) {
  const element = h("div.ballot");

  function offer(last) {
    const button = (decision, nth) => {
      const look = decision === "abort" ? "quiet far" : nth ? "" : "primary";
      const attributes = { class: look, "data-decision": decision, "aria-keyshortcuts": KEYS[decision] };
      return h("button", { ...attributes, onclick: () => confirm(decision) }, choiceOf(review, decision).label);
    };
    fill(element, h("div.row.wrap.choices", review.options.map(button)));
    element.querySelector(`[data-decision=${last}]`)?.focus();
  }

  function confirm(decision) {
    const { label, effect } = choiceOf(review, decision);
    const ends = decision === "reject" || decision === "abort";
    const others = !ends && review.kind !== "unknown_outcome" && review.policy.quorum > 1;
    const value = decision === "modify" ? editor(review) : null;
    const feedback = field({ label: "Comment (optional)", type: "lines", rows: 2 });
    const grants = decision === "approve" && review.kind === "tool_approval" && review.policy.quorum === 1;
    const remember = grants ? field({ label: "Next time", options: REMEMBER }) : null;
    const submit = decision === "modify" && review.kind !== "question" ? "Approve with changes" : `Confirm: ${label}`;
    const content = [
      h("p", h("strong", `${label}. `), others && "Once enough people agree: ", effect),
      value,
      feedback,
      remember,
    ];
    const vote = async () => {
      const body = { decision, value: value?.read(), feedback: feedback.read(), remember: remember?.read() };
      try {
        onVoted(await post(path`reviews/${review.id}/decision`, { ...body, digest: review.digest }));
      } catch (error) {
        if (error.status === 409) onConflict();
        throw error;
      }
    };
    const panel = form(content, { submit, danger: ends, cancel: () => offer(decision) }, vote);
    panel.addEventListener("keydown", (event) => event.key === "Escape" && offer(decision));
    fill(element, panel).querySelector("textarea, input, select").focus({ preventScroll: true });
    panel.scrollIntoView({ block: "nearest" });
  }

  offer();
  return element;
}
