// The common part of Markdown, as elements. HTML stays text, an image is never fetched, and a link must be to the web.
import { h } from "./dom.js";

const LONGEST = 100_000;
const DEEPEST = 6;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+(.*)/;
const FENCE = /^\s*(```|~~~)/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^(-{3,}|\*{3,}|_{3,})\s*$/;
const UNDER_HEADS = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const INLINE =
  /`([^`]{1,999})`|\*\*([^*]{1,999})\*\*|(?<![\w*])([*_])(?!\s)([^*_\n]{1,999})\3(?!\w)|(!?)\[([^[\]]{0,300})\]\(([^\s)]{1,2000})\)/g;

export const markdown = (text) =>
  text.length > LONGEST ? h("pre.code", text) : h("div.prose", blocks(text.split(/\r?\n/), 0));

function blocks(lines, depth) {
  if (depth > DEEPEST) return h("p", lines.join("\n"));
  const made = [];
  let at = 0;
  const take = (belongs) => {
    const from = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(from, at);
  };
  const startsTable = () => lines[at].includes("|") && UNDER_HEADS.test(lines[at + 1]?.slice(0, 500) ?? "");
  while (at < lines.length) {
    const line = lines[at];
    let found;
    if (!line.trim()) at++;
    else if ((found = line.match(FENCE))) {
      at++;
      made.push(h("pre.code", take((each) => !each.trim().startsWith(found[1])).join("\n")));
      at++;
    } else if ((found = line.match(HEADING))) {
      at++;
      made.push(h(found[1].length < 3 ? "h3" : "h4", inline(found[2])));
    } else if (RULE.test(line)) {
      at++;
      made.push(h("hr"));
    } else if (line.startsWith(">")) {
      const quoted = take((each) => each.startsWith(">")).map((each) => each.replace(/^> ?/, ""));
      made.push(h("blockquote", blocks(quoted, depth + 1)));
    } else if (ITEM.test(line))
      made.push(
        list(
          take((each) => ITEM.test(each) || /^\s+\S/.test(each)),
          depth,
        ),
      );
    else if (startsTable()) made.push(table(take((each) => each.includes("|"))));
    else {
      at++;
      const plain = (each) => each.trim() && ![FENCE, HEADING, ITEM, RULE, /^>/].some((start) => start.test(each));
      made.push(h("p", inline([line, ...take((each) => plain(each) && !startsTable())].join("\n"))));
    }
  }
  return made;
}

function list(lines, depth) {
  const [, indent, marker] = lines[0].match(ITEM);
  const items = [];
  for (const line of lines) {
    const found = line.match(ITEM);
    if (found && found[1].length <= indent.length) items.push([found[3]]);
    else items.at(-1).push(line.replace(/^\s{1,2}/, ""));
  }
  const children = items.map((item) => h("li", blocks(item, depth + 1)));
  return /\d/.test(marker) ? h("ol", { start: parseInt(marker) }, children) : h("ul", children);
}

function table([heads, , ...rows]) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|");
  const row = (tag, line) =>
    h(
      "tr",
      cells(line).map((cell) => h(tag, inline(cell.trim()))),
    );
  return h(
    "div.scrolls",
    h(
      "table",
      h("thead", row("th", heads)),
      h(
        "tbody",
        rows.map((each) => row("td", each)),
      ),
    ),
  );
}

function inline(text) {
  const made = [];
  let at = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, code, strong, , stressed, image, label, url] = found;
    made.push(text.slice(at, found.index));
    at = found.index + whole.length;
    if (code) made.push(h("code", code));
    else if (strong) made.push(h("strong", inline(strong)));
    else if (stressed) made.push(h("em", stressed));
    else if (image || !/^https?:\/\//i.test(url)) made.push(whole);
    else made.push(h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, label || url));
  }
  return [made, text.slice(at)];
}
