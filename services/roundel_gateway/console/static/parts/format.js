// Times, amounts and names, for people.
import { h } from "./dom.js";
import { asText } from "./json.js";

const whole = new Intl.NumberFormat("en");
const TONES = {
  good: "succeeded completed approve approved enabled up healthy delivered ok active added created closed fired",
  bad: "failed reject rejected abort down unhealthy invalid revoked removed open error",
  warn: "waiting sleeping pending paused retrying blocked ask degraded half_open changed modify retry delayed missed",
  busy: "running",
};

export const number = (value) => whole.format(value);
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const tokens = (usage) => usage.input_tokens + usage.output_tokens;
export const hasEnded = (run) => ["succeeded", "failed", "cancelled"].includes(run.status);
export const shortId = (id) => id.slice(-8);

export function money(usd) {
  if (!usd) return "–";
  return usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd < 1 ? 4 : 2)}`;
}

export function duration(ms) {
  const seconds = Math.floor(Math.max(ms, 0) / 1000);
  if (seconds < 1) return `${Math.round(Math.max(ms, 0))} ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

const named = (item) => (item?.url?.startsWith?.("attachment:") ? `[${asText(item.name || item.type)}]` : null);

/** The start of a value, on one line. In a list of text and attachments, each of those is its name. */
export function brief(value, length = 120) {
  if (Array.isArray(value) && value.some(named)) value = value.map((item) => named(item) ?? asText(item)).join(" ");
  const text =
    value == null
      ? ""
      : asText(value)
          .slice(0, 4 * length)
          .replace(/\s+/g, " ");
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(status)) ?? "idle";
export const badge = (status, label = words(status)) => h("span.badge", { class: toneOf(status) }, label);
export const dot = (status) => h("i.dot", { class: toneOf(status), title: status, role: "img", "aria-label": status });

const CLOCKS = {
  relative(since) {
    const minutes = Math.floor(Math.abs(since) / 60_000);
    if (!minutes) return since > -2000 ? "just now" : "in under a minute";
    const hours = Math.floor(minutes / 60);
    const span = minutes < 60 ? `${minutes} min` : hours < 48 ? `${hours} h` : `${Math.floor(hours / 24)} days`;
    return since < 0 ? `in ${span}` : `${span} ago`;
  },
  elapsed: duration,
  left: (since) => (since < 0 ? `${duration(-since)} left` : "time is up"),
};

/** A time that keeps itself current. */
export function clock(instant, kind = "relative") {
  if (!instant) return "–";
  const attributes = { datetime: instant, title: new Date(instant).toLocaleString(), "data-clock": kind };
  return h("time", attributes, CLOCKS[kind](Date.now() - Date.parse(instant)));
}

export function took({ created_at, ended_at }) {
  return ended_at ? duration(Date.parse(ended_at) - Date.parse(created_at)) : clock(created_at, "elapsed");
}

setInterval(() => {
  for (const each of document.querySelectorAll("[data-clock]")) {
    const text = CLOCKS[each.dataset.clock](Date.now() - Date.parse(each.dateTime));
    if (each.textContent !== text) each.textContent = text;
  }
}, 1000);
