// The dialog that starts a run.
import { all, path, postingOnce } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { go } from "../parts/router.js";

export const INPUT = { name: "input", label: "Input", type: "any", rows: 5, hint: "Text, or a JSON object or list." };

export async function targetField(value) {
  const options = (await all("definitions")).map(({ name, kind }) => [name, `${name} (${kind})`]);
  if (!options.length) throw new Error("There is nothing to run yet. Make an agent or a workflow under Definitions.");
  return { name: "target", label: "What to run", options, value };
}

export async function startRun(target) {
  const fields = [
    !target && (await targetField()),
    INPUT,
    { name: "usd", label: "Most that it may cost, in USD", type: "number", placeholder: "No limit" },
  ];
  const post = postingOnce();
  const title = target ? `Run ${target}` : "Start a run";
  const run = await ask({ title, fields, submit: "Start" }, ({ usd, ...given }) =>
    post("runs", { target, ...given, budget: usd === undefined ? undefined : { usd } }),
  );
  if (run) go(path`/console/runs/${run.id}`);
}
