// The controls of forms. A field is `{name, label, type, value, options, hint, required, placeholder}`.
import { h } from "./dom.js";
import { asText, parse, pretty } from "./json.js";

const blank = (text) => !text.trim();

function json(text, label) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${label} is not valid JSON: ${error.message}`);
  }
}

/** How each type shows a value and reads one. A field that is left blank is undefined. */
const TYPES = {
  text: { read: (text) => text.trim() || undefined },
  lines: { rows: 3, read: (text) => (blank(text) ? undefined : text) },
  list: { show: (items) => items.join(", "), read: (text) => text.split(/[\s,]+/).filter(Boolean) },
  json: { rows: 4, show: pretty, read: (text, label) => (blank(text) ? undefined : json(text, label)) },
  number: {
    read(text, label) {
      if (blank(text)) return undefined;
      if (/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(text.trim())) return parse(text);
      throw new Error(`${label} must be a number, such as 12 or 0.5.`);
    },
  },
  /** Text, unless it begins as a JSON object or list does. */
  any: {
    rows: 3,
    show: (value) => (typeof value === "string" && !/^\s*[[{"]/.test(value) ? value : pretty(value)),
    read(text, label) {
      if (/^\s*[[{]/.test(text)) return json(text, `${label} begins like JSON, so put it in quotes if it is text. It`);
      if (/^\s*"([^"\\\n]|\\["\\/bfnrt])*"\s*$/.test(text)) return parse(text);
      return blank(text) ? undefined : text;
    },
  },
};

export function select(options, attributes) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
}

/** Gives the element, with a `read` method. That gives the very value that it began with, until it is edited. */
export function field({ label, type = "text", value, options, hint, required, placeholder, rows, ...more }) {
  const attributes = { required, placeholder, "aria-label": label };
  let control, read;
  if (type === "check") {
    control = h("input", { type: "checkbox", checked: Boolean(value) });
    read = () => control.checked;
  } else if (type === "file") {
    control = h("input", { type, multiple: more.multiple, accept: more.accept, ...attributes });
    read = () => [...control.files];
  } else if (options) {
    control = select(options, { ...attributes, value });
    read = () => control.value || undefined;
  } else {
    const kind = TYPES[type];
    const text = value === undefined ? "" : (kind.show ?? asText)(value);
    const height = rows ?? (kind.rows && Math.min(Math.max(kind.rows, text.split("\n").length), 16));
    const inputmode = type === "number" ? "decimal" : null;
    control = h(height ? "textarea" : "input", { ...attributes, class: type, rows: height, inputmode, value: text });
    control.spellcheck = type === "lines";
    const untouched = control.value;
    read = () => (control.value === untouched ? value : kind.read(control.value, label));
  }
  const content = type === "check" ? [control, h("span", label)] : [h("span", label), control];
  const element = h("label.field", { class: type === "check" && "check" }, content, hint && h("small.hint", hint));
  return Object.assign(element, { read });
}

/** Several fields. `read` gives their values by name. */
export function fieldset(specs) {
  const made = specs.filter(Boolean).map((spec) => [spec.name, field(spec)]);
  const read = () => Object.fromEntries(made.map(([name, each]) => [name, each.read()]));
  return Object.assign(
    h(
      "div.stack",
      made.map(([, each]) => each),
    ),
    { read },
  );
}
