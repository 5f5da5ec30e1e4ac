// The designer's forms: which keys each kind of definition, node and edge offers. Each writes as one types.
import { fill, h } from "../parts/dom.js";
import { field } from "../parts/fields.js";
import { isObject } from "../parts/json.js";
import { kindOf } from "./shape.js";

const REFERENCES = "May hold ${input} or ${steps.NAME.output}.";
const CONDITION = 'A sentence for a model to judge, or JSON such as {"input.amount": {"$gt": 100}}.';
const FAILING = [
  { name: "retries", label: "Retries", type: "number", placeholder: "0" },
  { name: "timeout_seconds", label: "Time limit, in seconds", type: "number", placeholder: "None" },
  {
    name: "on_error",
    label: "If it fails",
    options: [
      ["", "As its team says"],
      ["stop", "Stop"],
      ["continue", "Go on"],
    ],
  },
];

/** `known` has the workspace's `definitions`, `tools`, `strategies` and `models`. */
export function specsOf(thing, path, known) {
  const named = (...kinds) => known.definitions.filter(({ kind }) => kinds.includes(kind)).map(({ name }) => name);
  const choice = (name, label, names) => ({
    name,
    label,
    options: [["", "Choose…"], ...new Set([...names, thing[name]].filter(Boolean))],
  });
  const strategy = {
    ...choice(
      "strategy",
      "Strategy",
      known.strategies.map(({ name }) => name).filter((name) => name !== "graph"),
    ),
  };
  strategy.hint = known.strategies.find(({ name }) => name === thing.strategy)?.description;
  if (path[0] === "edges")
    return [{ name: "when", label: "Only when", type: "any", hint: `yes, no, or a condition. ${CONDITION}` }];
  if (!path.length) {
    const ofAnAgent = [
      { name: "prompt", label: "Instructions", type: "lines", rows: 10 },
      choice("model", "Model", ["default", ...known.models.map(({ name }) => name)]),
      thing.kind === "agent" && {
        name: "tools",
        label: "Tools",
        type: "list",
        rows: 2,
        hint: "Names, with commas between.",
      },
    ];
    return [
      { name: "description", label: "Description", type: "lines", rows: 2 },
      ...({ team: [strategy], workflow: [] }[thing.kind] ?? ofAnAgent),
    ];
  }
  const input = { name: "input", label: "Input", type: "any", placeholder: "What comes before it", hint: REFERENCES };
  const args = {
    name: "args",
    label: "Arguments",
    type: "json",
    hint: `${parameters(known, thing.tool)}${REFERENCES}`,
  };
  const each = { name: "for_each", label: "Once for each of", type: "any", rows: 1, placeholder: "Just once" };
  const kind = thing.strategy ? "strategy" : "workflow" in thing ? "workflow" : kindOf(thing);
  const working = {
    agent: [choice("agent", "Agent", named("agent")), input],
    skill: [choice("skill", "Skill", named("skill")), input],
    team: [choice("team", "Team or workflow", named("team", "workflow")), input],
    workflow: [choice("workflow", "Workflow", named("workflow")), input],
    strategy: [strategy, input],
    tool: [
      choice(
        "tool",
        "Tool",
        known.tools.map(({ name }) => name).filter((name) => !name.includes(".")),
      ),
      args,
    ],
    plugin: [{ name: "plugin", label: "Plugin" }, { name: "action", label: "Action" }, args],
  }[kind];
  const others = {
    trigger: [
      {
        name: "trigger",
        label: "Starts",
        options: [
          ["", "By hand"],
          ["cron", "On a schedule"],
          ["webhook", "By a webhook"],
          ["event", "On an event"],
        ],
      },
      (thing.trigger === "cron" || thing.cron) && { name: "cron", label: "Cron line", placeholder: "0 9 * * 1-5" },
      (thing.trigger === "cron" || thing.timezone) && { name: "timezone", label: "Time zone", placeholder: "UTC" },
      (thing.trigger === "event" || thing.event) && {
        name: "event",
        label: "Type of event",
        placeholder: "run.failed",
      },
    ],
    review: [
      { name: "review", label: "Question", type: "lines", hint: REFERENCES },
      { name: "policy", label: "Who must decide", type: "json", rows: 2, placeholder: '{"quorum": 2}' },
      ...FAILING.slice(1),
    ],
    sleep: [{ name: "sleep", label: "Seconds, or a time", type: "any", rows: 1, hint: REFERENCES }],
    wait: [
      { name: "wait", label: "Signal", placeholder: "psp.settled" },
      { name: "key", label: "Key", placeholder: "None: only signals sent to this run", hint: REFERENCES },
      ...FAILING,
    ],
    condition: [{ name: "when", label: "Condition", type: "any", hint: CONDITION }],
    output: [{ name: "value", label: "Value", type: "any", placeholder: "What reaches it", hint: REFERENCES }],
  }[kind];
  return [{ name: "id", label: "Name" }, ...(working ? [...working, each, ...FAILING] : (others ?? []))];
}

function parameters(known, tool) {
  const { properties = {}, required = [] } = known.tools.find(({ name }) => name === tool)?.parameters ?? {};
  const names = Object.keys(properties).map((name) => (required.includes(name) ? name : `${name} (optional)`));
  return names.length ? `It takes ${names.join(", ")}. ` : "";
}

/** A field whose value goes to `write` as it changes. While it cannot be read or written, it says why. */
export function liveField(spec, value, write) {
  const element = field({ ...spec, value });
  const error = element.appendChild(h("small.bad", { role: "alert" }));
  element.control.oninput = () => {
    try {
      write(element.read());
      fill(error);
    } catch ({ message }) {
      fill(error, message);
    }
    element.control.ariaInvalid = error.textContent ? "true" : null;
  };
  return element;
}

/** For every key that the forms lack. */
export function sourceField(document, write) {
  return liveField({ label: "The whole definition, as JSON", type: "json", rows: 24 }, document, (edited) => {
    if (!isObject(edited)) throw new Error("A definition is a JSON object.");
    if (edited.name !== document.name) throw new Error(`Its name must stay ${document.name}.`);
    write(edited);
  });
}
