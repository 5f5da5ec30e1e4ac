// Voting. Every decision takes two steps, so that no stray click or key can make one.
import { path, post } from "../parts/api.js";
import { form } from "../parts/dialogs.js";
import { fill, h } from "../parts/dom.js";
import { keepDraft } from "../parts/drafts.js";
import { field } from "../parts/fields.js";
import { gist } from "../parts/gist.js";
import { editor } from "./editor.js";
import { ownVote, sideOf } from "./voter.js";
import { choiceOf, pastOf } from "./wording.js";

export const KEYS = { approve: "a", modify: "m", reject: "r", retry: "t" };

const REMEMBER = [
  ["", "Ask every time"],
  ["run", "Allow any use of this tool in this run"],
  ["workspace", "Allow any use of this tool in any run, for 24 hours"],
];

/**
 * For the review as it is shown. Its digest goes with the vote, whatever has become of it since.
 * `onAnswer` is given the review if the vote was counted, and nothing if it was not, or if nobody knows.
 */
export function ballot(review, intent, onAnswer) {
  const element = h("div.ballot.stack");
  const own = ownVote(review);
  const options = review.options.filter((decision) => !own || decision !== sideOf(own));

  function offer(last) {
    const button = (decision, nth) => {
      const look = decision === "abort" ? "quiet far" : nth || own ? "" : "primary";
      const attributes = { class: look, "data-decision": decision, "aria-keyshortcuts": KEYS[decision] };
      return h("button", { ...attributes, onclick: () => choose(decision) }, choiceOf(review, decision).label);
    };
    const voted =
      own && `You have voted: ${pastOf(review, own.decision)}. Until enough others have, you can change that.`;
    intent.drop();
    fill(element, voted && h("p.dim", voted), h("div.row.wrap.choices", options.map(button)));
    element.querySelector(`[data-decision=${last}]`)?.focus();
  }

  function choose(decision) {
    intent.note({ decision, digest: review.digest });
    const panel = confirmation(decision);
    fill(element, panel).querySelector("textarea, input, select").focus({ preventScroll: true });
    panel.scrollIntoView({ block: "nearest" });
  }

  function confirmation(decision) {
    const { label, effect } = choiceOf(review, decision);
    const ends = decision === "reject" || decision === "abort";
    const others = !ends && review.policy.quorum > 1;
    const value = decision === "modify" ? editor(review) : null;
    const feedback = field({ label: "Comment (optional)", type: "lines", rows: 2 });
    const comment = keepDraft(feedback, `comment ${review.id}`);
    const grants = decision === "approve" && review.kind === "tool_approval" && review.policy.quorum === 1;
    const remember = grants ? field({ label: "Next time", options: REMEMBER }) : null;
    const submit = decision === "modify" && review.kind !== "question" ? "Approve with changes" : `Confirm: ${label}`;
    const said = h("p", h("strong", `${label}. `), others && "Once enough people agree: ", effect);

    async function vote() {
      const body = { decision, value: await value?.read(), feedback: feedback.read(), remember: remember?.read() };
      const inDoubt = intent.now.sent === "unanswered";
      intent.note({ sent: "unanswered" });
      intent.underWay = true;
      let counted;
      try {
        counted = await post(path`reviews/${review.id}/decision`, { ...body, digest: review.digest });
        for (const draft of [intent, comment, value]) draft?.drop();
      } catch (error) {
        if (error.passing === false && !inDoubt) intent.note({ sent: "refused" });
        if (error.status === 409 && !inDoubt) error.message = `Your vote was not counted. ${error.message}`;
        throw error;
      } finally {
        intent.underWay = false;
        onAnswer(counted);
      }
    }

    async function noteTyped() {
      const edit = await value?.read().then(gist, () => undefined);
      if (intent.now) intent.note({ typed: Boolean(value || feedback.read()), comment: feedback.read(), edit });
    }

    const back = () => intent.underWay || offer(decision);
    const panel = form([said, value, feedback, remember], { submit, danger: ends, cancel: back }, vote);
    panel.addEventListener("keydown", (event) => event.key === "Escape" && back());
    panel.addEventListener("input", noteTyped);
    noteTyped();
    return panel;
  }

  const begun = intent.now?.digest === review.digest && options.includes(intent.now.decision);
  if (begun) fill(element, confirmation(intent.now.decision));
  else offer();
  return element;
}
