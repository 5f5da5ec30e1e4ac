// Builds elements. Strings only ever become text nodes, so nothing that a model or a tool says can be markup.
const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "hidden", "disabled"]);

/** `h("a.button", {href}, "Text")`. Children may be nested in lists, and those that are null or false are left out. */
export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) => build((name) => document.createElementNS(SVG, name), tag, rest);

export const fromTemplate = (id) => document.getElementById(id).content.cloneNode(true);

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** As `fill`, and the keyboard stays on the control that takes the place of the one that it was on. */
export function refill(element, ...children) {
  const active = element.contains(document.activeElement) && document.activeElement;
  const name = (control) => control.dataset.key ?? control.href ?? control.textContent;
  fill(element, ...children);
  if (!active) return;
  const alike = [...element.querySelectorAll(active.localName)].filter((each) => name(each) === name(active));
  if (alike.length === 1) alike[0].focus({ preventScroll: true });
}

/** Gives a function that draws into the element, unless what it is given is what it was given last. */
export function whenChanged(element, draw) {
  let last = {};
  return (data) => {
    if (last !== (last = JSON.stringify(data))) refill(element, draw(data));
  };
}

/** Single keys, which do nothing while somebody types or a dialog is open. */
export function shortcuts(signal, actions) {
  const press = (event) => {
    const busy = event.target.closest("input, textarea, select") || document.querySelector("dialog");
    if (busy || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  };
  addEventListener("keydown", press, { signal });
}

function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const { class: more, style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const each of [...classes, ...(more || "").split(" ")]) if (each) element.classList.add(each);
  element.append(...present(rest));
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (PROPERTIES.has(key)) element[key] = value;
    else if (value !== false || key.startsWith("aria-")) element.setAttribute(key, value);
  }
  return element;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
