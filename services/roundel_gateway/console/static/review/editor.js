// Edits what a review is about: field by field where it has fields, and else as text or JSON.
import { fill, h } from "../parts/dom.js";
import { field } from "../parts/fields.js";
import { isObject } from "../parts/json.js";
import { action } from "../parts/states.js";

const TYPES = { string: "lines", number: "number", integer: "number", boolean: "check" };

/** What a review is about, which a `modify` replaces. */
export function subjectOf({ kind, context }) {
  if (kind === "tool_approval" || kind === "repeat") return context.arguments;
  if (kind === "budget") return context.top_up;
  return kind === "before_task" ? context.input : context.output;
}

/** Gives the element, with a `read` method. */
export function editor(review) {
  const { kind, context, value_schema } = review;
  if (kind === "question") {
    const options = context.choices && [["", "Choose…"], ...context.choices];
    return field({ label: "Your answer", type: "lines", options, required: true });
  }
  const value = subjectOf(review);
  if (!isObject(value)) {
    const type = value == null ? "any" : typeof value === "string" ? "lines" : "json";
    return field({ label: "Your version", type, value: value ?? undefined, required: true });
  }
  let current = byField(value, value_schema ?? {}, context.defaults ?? {});
  const asJson = () => fill(element, (current = field({ label: "JSON", type: "json", value: current.read() })));
  const element = h("div.stack", current, h("div", action("Edit as JSON", asJson, { class: "quiet" })));
  return Object.assign(element, { read: () => current.read() });
}

function byField(value, { properties = {} }, defaults) {
  const made = [...new Set([...Object.keys(value), ...Object.keys(properties)])].map((name) => {
    const has = Object.hasOwn(value, name);
    const given = has ? value[name] : undefined;
    const schema = properties[name] ?? {};
    const declared = schema.type ?? schema.anyOf?.find((each) => each.type !== "null")?.type;
    const type = TYPES[has ? typeof given : declared] ?? "json";
    const rows = type === "lines" && !/\n|.{80}/.test(given ?? "") ? 1 : undefined;
    const placeholder = Object.hasOwn(defaults, name) ? `${JSON.stringify(defaults[name])} by default` : "Left out";
    if (type === "check" && !has) {
      const options = [["", placeholder], "true", "false"];
      const choice = field({ label: name, options, hint: schema.description });
      return [name, choice, () => choice.read() && choice.read() === "true"];
    }
    const each = field({
      label: name,
      type,
      value: given,
      rows,
      hint: schema.description,
      placeholder: !has && placeholder,
    });
    const ifBlank = () => (typeof given === "string" ? each.control.value : undefined);
    return [name, each, () => [each.read(), ifBlank()].find((it) => it !== undefined)];
  });
  const read = () => Object.fromEntries(made.map(([name, , readOne]) => [name, readOne()]));
  return Object.assign(
    h(
      "div.stack",
      made.map(([, each]) => each),
    ),
    { read },
  );
}
