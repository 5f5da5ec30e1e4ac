// Starts the console: the sign-in page, or the shell with the page that the address names.
import { resume, returnFromProvider } from "./parts/session.js";
import { failure } from "./parts/states.js";
import { showShell } from "./shell.js";
import { signIn } from "./sign-in.js";

const app = document.querySelector("#app");

async function start() {
  document.documentElement.dataset.theme = localStorage.theme ?? "";
  const atSignIn = location.pathname === "/console/sign-in";
  const code = atSignIn ? location.hash.slice(1) : "";
  if (atSignIn) history.replaceState(null, "", "/console/runs");
  try {
    let trouble;
    const entering = code ? Promise.resolve(false) : returnFromProvider().then(resume);
    if (!(await entering.catch((error) => void (trouble = error)))) {
      if (trouble?.passing && trouble.code !== "provider_unavailable") throw trouble; // Keys work while it is away.
      await signIn(app, code, trouble);
    }
    showShell(app);
  } catch (error) {
    app.replaceChildren(failure(error, start));
  }
}

start();
