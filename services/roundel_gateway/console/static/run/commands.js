// What a person can do to a run.
import { all, get, path, post, postingOnce } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { hasEnded, shortId } from "../parts/format.js";
import { go } from "../parts/router.js";
import { may } from "../parts/session.js";
import { action, toast } from "../parts/states.js";

const TAKES_A_RESULT = /^(tool|plugin)\.(requested|completed|failed)$/;
const ANSWER = /^(model|tool|plugin|memory)\.(completed|failed)$|^review\.decided$/;

export function commands(run, paused) {
  const verb = paused ? "resume" : "pause";
  const open = [
    action("Steer", () => steer(run)),
    action(paused ? "Resume" : "Pause", () => post(path`runs/${run.id}/${verb}`)),
    action("Cancel", () => cancel(run)),
  ];
  return [may("member") && !hasEnded(run) && open, !run.erased && action("Compare", () => compare(run))];
}

async function steer({ id }) {
  const agents = (await get(path`runs/${id}`)).steps.filter((step) => step.kind === "agent" && !step.ended_at);
  const fields = [
    { name: "content", label: "Message", type: "lines", required: true },
    agents.length > 1 && {
      name: "step",
      label: "For",
      options: [["", "The next agent"], ...agents.map((a) => a.path)],
    },
  ];
  const send = postingOnce();
  const text = "An agent reads this before it next asks its model.";
  const sent = await ask({ title: "Steer this run", text, fields, submit: "Send" }, (body) =>
    send(path`runs/${id}/messages`, body),
  );
  if (sent) toast("Sent.");
}

function cancel({ id }) {
  const text = "It stops for good. What it has done already is not undone.";
  return ask({ title: "Cancel this run?", text, submit: "Cancel the run", danger: true }, () =>
    post(path`runs/${id}/cancel`),
  );
}

async function compare({ id, target, forked_from }) {
  const alike = (await get("runs", { target, limit: 50 })).items.filter((run) => ![id, forked_from].includes(run.id));
  const options = [
    ...(forked_from ? [[forked_from, `${shortId(forked_from)} · the run that this was forked from`]] : []),
    ...alike.map((run) => [
      run.id,
      `${shortId(run.id)} · ${run.status} · ${new Date(run.created_at).toLocaleString()}`,
    ]),
  ];
  const fields = [
    options.length > 0 && { name: "listed", label: `A run of ${target}`, options },
    { name: "typed", label: options.length ? "Or any run's id" : "The other run's id", required: !options.length },
  ];
  const other = await ask({ title: "Compare with", fields, submit: "Compare" }, ({ listed, typed }) => typed ?? listed);
  if (other) go(path`/console/runs/${other}/compare/${id}`);
}

export async function fork(record, at) {
  const { type, data } = record.events[at - 1];
  const models = (await all("models")).map((each) => each.name);
  const answered = record.events.slice(0, at).some((event) => ANSWER.test(event.type) || event.type === "run.forked");
  const fields = [
    !answered && { name: "input", label: "Another input", type: "any", placeholder: "As it was" },
    { name: "message", label: "A message for the next agent", type: "lines", rows: 2, placeholder: "None" },
    TAKES_A_RESULT.test(type) && {
      name: "tool_result",
      label: `Another result of ${data.tool}`,
      type: "any",
      placeholder: "As it was",
    },
    { name: "model", label: "Model", options: [["", "As it was"], ...models] },
    { name: "latest", label: "Use the definitions as they are today", type: "check" },
    { name: "repeat_writes", label: "Make the writes again that this run made later", type: "check" },
  ];
  const text =
    "A new run goes on from here. This one is untouched, no write is repeated unasked, and no approval carries over.";
  const send = postingOnce();
  const made = await ask({ title: `Fork from event ${at}`, text, fields, submit: "Fork" }, (changes) =>
    send(path`runs/${record.id}/fork`, { at, ...changes }),
  );
  if (made) go(path`/console/runs/${made.id}`);
}
