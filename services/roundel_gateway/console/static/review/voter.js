// This person and a review: whether they may vote, how they have voted, and the vote that they are about to cast.
import { kept } from "../parts/kept.js";
import { may, session } from "../parts/session.js";

const spelt = (name) => name.normalize("NFKC").toLowerCase();
const bare = (name) => spelt(name).replace(/^oidc:(.*?)(#[0-9a-f]{12})?$/, "$1");
/** A person of the identity provider, and a key in their name, are barred alike. */
const isNamesake = (name) => bare(name) === bare(session.principal);

export const isMe = (name) => spelt(name) === spelt(session.principal);
export const ownVote = (review) => review.votes.find((vote) => isMe(vote.principal));
/** Whoever edits approves their own version. */
export const sideOf = (vote) => (vote.decision === "modify" ? "approve" : vote.decision);
/** How many of the votes count towards one decision. */
export const agreeing = ({ votes }) => Math.max(0, ...[...Map.groupBy(votes, sideOf).values()].map((it) => it.length));

/** Why this person cannot vote, if they cannot. */
export function obstacle({ policy, requested_by, barred }) {
  if (!may("reviewer")) return "You may look, but a viewer cannot decide.";
  if (!may(policy.role) || policy.approvers?.some(isMe) === false) return "Others must decide this one.";
  const lacking = [policy.group ?? []].flat().filter((group) => !session.groups?.includes(group));
  if (lacking.length)
    return `Only people who have signed in as members of ${lacking.join(" and ")} can decide this one.`;
  if (policy.exclude_requester && isNamesake(requested_by)) return "You started this run, so others must decide.";
  if (policy.exclude_requester && barred?.some(isNamesake)) return "You started a related run, so others must decide.";
  return null;
}

/** A vote from the moment that it is chosen until it is known to count. */
export class Intent {
  /** `{decision, digest, typed, comment, edit, sent}`, where `sent` is "unanswered" or "refused". */
  now;
  underWay = false;
  #store;

  /** After Back or a reload, it goes on with a vote that had been typed in or sent. A bare choice is made anew. */
  constructor(review) {
    this.#store = kept(`vote ${review.id}`);
    const before = this.#store.get();
    if (before?.typed || before?.sent) this.now = before;
  }

  note(more) {
    this.#store.set((this.now = { ...this.now, ...more }));
  }

  drop() {
    this.#store.set((this.now = undefined));
  }

  /** Whether the review shows that the vote arrived, though its answer did not. */
  isCountedIn(review) {
    const { sent, decision, digest } = this.now ?? {};
    const isAnEarlierEdit = decision === "modify" && review.status === "pending" && review.digest === digest;
    return sent === "unanswered" && ownVote(review)?.decision === decision && !isAnEarlierEdit;
  }
}
