// The part of a chat that scrolls. It follows its end, and says so when a reply arrives where the reader is not looking.
import { h } from "../parts/dom.js";
import { keepScroll } from "../parts/scroll.js";

const NEAR_PX = 40;

/** Gives the element, with the methods `toEnd`, `arrived` for a new element, and `redrawn` for one that replaces another. */
export function log(signal, name, ...content) {
  const messages = h(
    "div.messages",
    { role: "log", tabindex: 0, "aria-label": "Conversation" },
    h("div.stack", content),
  );
  const button = h("button", { type: "button", hidden: true, onclick: () => (unseen ? reveal(unseen) : toEnd()) });
  let unseen;

  const reveal = (element) => element.scrollIntoView({ block: "nearest" });
  const toEnd = () => messages.scrollTo(0, 0); // Its column is reversed, so it stays at its end by itself.

  function isInSight(element) {
    const [it, frame] = [element, messages].map((each) => each.getBoundingClientRect());
    const visible = Math.min(it.bottom, frame.bottom) - Math.max(it.top, frame.top);
    return visible >= Math.min(it.height, NEAR_PX) - 1;
  }

  function look() {
    if (unseen && (!unseen.isConnected || isInSight(unseen))) unseen = null;
    button.hidden = !unseen && messages.scrollTop > -NEAR_PX;
    button.textContent = unseen ? "New reply" : "Go to the latest";
    button.classList.toggle("primary", Boolean(unseen));
  }

  function arrived(element) {
    unseen = element;
    if (messages.scrollTop > -NEAR_PX) (toEnd(), isInSight(element) || reveal(element));
    look();
  }

  function redrawn(old, element) {
    if (old && old === unseen) unseen = element;
  }

  messages.addEventListener("scroll", look, { passive: true });
  keepScroll(messages, name, signal);
  return Object.assign(h("div.log", messages, button), { arrived, redrawn, toEnd });
}
