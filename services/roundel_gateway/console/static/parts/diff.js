// Shows what changed, line by line.
import { h } from "./dom.js";
import { asText } from "./json.js";
import { exact } from "./values.js";

const MOST_CELLS = 4_000_000;
const CONTEXT = 3;
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** Of a unified diff. Text that is not one is left uncoloured. */
export function patch(text) {
  const all = text.replace(/\n$/, "").split("\n");
  const first = all.findIndex((line) => line.startsWith("@@ "));
  return lines(all, (line, nth) => first >= 0 && (nth < first ? "hunk" : KINDS[line[0]]));
}

export function diff(before, after) {
  const marked = compare(...[before, after].map((each) => (each === undefined ? [] : asText(each).split("\n"))));
  const near = (at) => marked.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).some((line) => line[0] !== " ");
  const shown = marked.flatMap((line, at) => (near(at) ? [line] : at && near(at - 1) ? ["@ …"] : []));
  return shown.length ? lines(shown, (line) => KINDS[line[0]]) : h("p.dim", "Nothing differs.");
}

const lines = (all, kindOf) =>
  h(
    "pre.code.diff",
    all.map((line, nth) => h("div", { class: kindOf(line, nth) }, exact(line || " "))),
  );

/** By the longest common subsequence; or, where that would take too long, as one replacement. */
function compare(a, b) {
  const width = b.length + 1;
  if ((a.length + 1) * width > MOST_CELLS) return [...a.map((line) => `- ${line}`), ...b.map((line) => `+ ${line}`)];
  const common = new Uint32Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = a[i] === b[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const marked = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const at = i * width + j;
    if (a[i] === b[j]) (marked.push(`  ${a[i++]}`), j++);
    else if (j === b.length || (i < a.length && common[at + width] >= common[at + 1])) marked.push(`- ${a[i++]}`);
    else marked.push(`+ ${b[j++]}`);
  }
  return marked;
}
