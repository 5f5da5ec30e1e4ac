// JSON in which a long number keeps all its digits. A reviewer must not be shown, or send, a rounded amount or account.
const LONG_NUMBER = /(^|[:,[])\s*-?[\d.]{16}/;

const significant = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

export function parse(text) {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, context) => {
    if (typeof value !== "number") return value;
    const rounded = context && significant(context.source) !== significant(String(value));
    if (!rounded && (!Number.isInteger(value) || Number.isSafeInteger(value))) return value;
    if (!JSON.rawJSON) throw new Error("This browser would round a long number here. Update it, or use the CLI.");
    return JSON.rawJSON(context.source);
  });
}

export const isObject = (value) => Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;
export const pretty = (value) => JSON.stringify(value ?? null, null, 2);
export const asText = (value) => (typeof value === "string" ? value : pretty(value));
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const copyOf = (value) => parse(JSON.stringify(value));
