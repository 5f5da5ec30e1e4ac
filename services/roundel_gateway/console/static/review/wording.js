// A review in plain words: what is asked, why, and what each answer would do.
import { count, words } from "../parts/format.js";

const either = new Intl.ListFormat("en", { type: "disjunction" });
const stepOf = (review) => review.step.split("/").at(-1);

const ABOUT_A_RESULT = {
  approve: ["Approve", "The result is passed on as it is."],
  reject: ["Reject", "The result is dropped, as if the step had been skipped."],
  modify: ["Edit result", "Your version is passed on in its place."],
  retry: ["Send back", "The step runs again, and is told your comment."],
};

/** By kind: the question, why it is asked, and for each decision its label and what it does. */
const KINDS = {
  tool_approval: {
    title({ step, context: { tool } }) {
      const [target, ...inner] = step.split("/");
      const names = inner.map((name) => name.replace(/^\d+(-|$)/, "")); // Items, and steps in Python, are numbered.
      const asker = names.findLast((name) => name && name !== tool) ?? target;
      return `May “${asker}” use “${tool}”?`;
    },
    why: (review) =>
      `${review.rules?.length ? "A permission rule says" : "The permissions say"} that a person must agree first. ` +
      (review.status === "pending" && !repeatOf(review) ? "This call has not run." : ""),
    approve: ["Approve", "It runs, with exactly the details above."],
    reject: ["Reject", "It does not run. An agent is told so, with your comment."],
    modify: ["Modify", "It runs with your details, if the permissions allow those."],
  },
  repeat: {
    title: (review) => `Run “${review.context.tool}” again?`,
    why: () => "A write is never repeated unless a person agrees.",
    approve: ["Run it again", "It runs once more, with exactly the details of this call."],
    reject: ["Use the earlier result", "It does not run again. The caller is given what came of the earlier call."],
    past: { approve: "allowed to run again", reject: "kept from running again" },
  },
  unknown_outcome: {
    title: (review) => `Did “${review.context.tool}” take effect?`,
    why: (review) =>
      `${review.message.replace(/^.*?\? | Approve if it did.*$/gs, "")} ` +
      "Roundel will not repeat it unasked. Look in the system that it acts on before you answer.",
    approve: ["It happened", "The run goes on, and the call is not repeated."],
    reject: ["It failed", "The call counts as failed, and is not repeated."],
    modify: ["It happened, with this result", "The run goes on with the result that you give."],
    retry: ["Run it again", "The call is made again. If it did take effect, that may happen twice."],
    past: { approve: "marked as done", reject: "marked as failed", modify: "marked as done", retry: "sent again" },
  },
  question: {
    why: (review) => `The agent ${stepOf(review)} needs an answer to go on.`,
    modify: ["Answer", "The agent is given your answer."],
    approve: ["Say yes", "The agent is told “Yes”, or your comment if you write one."],
    reject: ["Decline", "The agent goes on without an answer."],
    past: { approve: "answered", modify: "answered", reject: "declined" },
  },
  budget: {
    title: (review) => `May “${stepOf(review)}” spend more?`,
    why: (review) => review.message,
    approve: ["Allow more", "The top-up above is added to its budget."],
    reject: ["Reject", "The step fails."],
    modify: ["Change the amount", "Your amounts are added to its budget."],
  },
  manual: {
    ...ABOUT_A_RESULT,
    why: () => "The work stops here until a person has looked at it.",
    reject: ["Reject", "This step fails."],
    retry: ["Send back", "The step before this one runs again with your comment, and you are asked again."],
  },
  before_task: {
    why: () => "A breakpoint stopped this step before it began.",
    approve: ["Begin", "The step begins."],
    reject: ["Skip", "The step is skipped."],
    modify: ["Edit input", "The step begins with your input."],
  },
  after_result: { ...ABOUT_A_RESULT, why: () => "A breakpoint holds this result until a person has looked at it." },
  on_low_confidence: { ...ABOUT_A_RESULT, why: () => "The step says that it is unsure of its result." },
  on_failure: {
    why: () => "The step failed, and has no attempts left.",
    approve: ["Go on without it", "The run goes on without this step."],
    reject: ["Let it fail", "The failure stands."],
    modify: ["Give a result", "Your result is passed on as the step's."],
    retry: ["Try again", "The step runs again."],
    past: { approve: "passed over", reject: "left to fail", modify: "given a result", retry: "tried again" },
  },
};
const ABORT = [
  "Stop the run",
  "The whole run is cancelled. Writes inside a saga, or a team with “compensate”, are undone. All else stands.",
];

export const PAST = {
  approve: "approved",
  reject: "rejected",
  modify: "modified",
  retry: "sent back",
  abort: "stopped",
};

export const titleOf = (review) => KINDS[review.kind].title?.(review) ?? review.message;
export const whyOf = (review) => KINDS[review.kind].why(review);

/** The run that has made this very call already. Some stored approvals of forks say so only in their message. */
export function repeatOf({ kind, message, context }) {
  if (kind === "repeat") return context.earlier.run;
  return (kind === "tool_approval" && message.match(/\? (\S+) has made this call already\./)?.[1]) || null;
}

export function choiceOf(review, decision) {
  const [label, effect] = decision === "abort" ? ABORT : KINDS[review.kind][decision];
  return { label, effect };
}

/** What a person's decision did to a review: "approved", or what says it better for that kind. */
export const pastOf = ({ kind }, decision) => KINDS[kind].past?.[decision] ?? PAST[decision];

export function termsOf({ policy, requested_by, barred }) {
  const terms = [
    policy.quorum > 1 && `${count(policy.quorum, "person", "people")} must agree; one rejection decides.`,
    policy.approvers && `Only ${either.format(policy.approvers)} may vote.`,
    policy.group && `Only members of ${[policy.group].flat().join(" and ")} may vote, and no key.`,
    policy.role !== "reviewer" && `It takes the role ${words(policy.role)} or above.`,
    policy.exclude_requester && `${requested_by} started the run, and so may not vote.`,
    policy.exclude_requester && barred?.length && `Nor may ${either.format(barred)}, who started a related run.`,
  ].filter(Boolean);
  return terms.join(" ");
}
