// Signing in, with a key or with a link's code. A link is spent by a click, and never by merely being opened.
import { fromTemplate } from "./parts/dom.js";
import { begin } from "./parts/session.js";
import { problem } from "./parts/states.js";

export function signIn(app, code) {
  app.replaceChildren(fromTemplate("sign-in"));
  const [form, input, button] = ["form", "input", "button"].map((tag) => app.querySelector(tag));
  const offer = (way) => {
    for (const each of app.querySelectorAll("[data-for]")) each.hidden = each.dataset.for !== way;
    input.required = way === "key";
    (way === "key" ? input : button).focus();
  };
  offer(code ? "link" : "key");
  return new Promise((signedIn) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const key = input.value.trim();
      button.disabled = true;
      try {
        if (/[^ -~]/.test(key)) throw new Error("This has characters that no key has. Copy the key again.");
        signedIn(await begin(code ? `Link ${code}` : `Bearer ${key}`));
      } catch (error) {
        app.querySelector("[role=alert]").replaceChildren(problem(error));
        if (error.status === 401) code = "";
      }
      button.disabled = false;
      offer(code ? "link" : "key");
    };
  });
}
