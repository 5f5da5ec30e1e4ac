// A conversation with an agent. It is a thread, and each message starts a run in it.
import { all, get, path, postingOnce, randomId, withQuery } from "../parts/api.js";
import { attach } from "../parts/attachments.js";
import { fill, h } from "../parts/dom.js";
import { select } from "../parts/fields.js";
import { brief, clock } from "../parts/format.js";
import { heading } from "../parts/layout.js";
import { region } from "../parts/region.js";
import { go, note } from "../parts/router.js";
import { may } from "../parts/session.js";
import { empty, problem } from "../parts/states.js";
import { conversation } from "../run/conversation.js";

export default async function chat({ signal, query }, named) {
  const definitions = await all("definitions");
  const agents = definitions.filter(({ kind }) => kind === "agent").map(({ name }) => name);
  const agent = named ?? (agents.includes(localStorage.agent) ? localStorage.agent : agents[0]);
  if (!agent)
    return [heading("Chat"), empty("There is no agent yet", h("a", { href: "/console/definitions" }, "Make one"))];
  const address = path`/console/chat/${(localStorage.agent = agent)}`;
  const thread = query.thread ?? `chat-${randomId()}`;
  const about = definitions.find(({ name }) => name === agent)?.definition.description;
  const talk = conversation(signal, thread, empty(`Talk to ${agent}`, about));

  const loadThreads = async () => {
    const runs = (await get("runs", { target: agent, limit: 200 })).items.filter((run) => run.thread);
    return [...Map.groupBy(runs, (run) => run.thread)].map(([id, its]) => [
      id,
      brief(its.at(-1).input),
      its[0].created_at,
    ]);
  };
  const item = ([id, opening, at]) =>
    h(
      "a.item",
      { href: withQuery(address, { thread: id }), "aria-current": id === thread },
      h("span.clip", opening || id),
      clock(at),
    );
  const drawThreads = (found) =>
    found.length ? h("div.card.items", found.map(item)) : h("p.hint", "No conversations yet.");
  const threads = region(signal, loadThreads, drawThreads, { on: /^run\.started/ });

  const post = postingOnce();
  const send = async (input) => {
    await post("runs", { target: agent, input, thread });
    if (!signal.aborted) note({ thread }, address);
    talk.refresh();
  };
  const onchange = (event) => go(path`/console/chat/${event.target.value}`);
  const choice = select([...new Set([...agents, agent])], { value: agent, "aria-label": "Agent", onchange });
  const foot = may("member") ? composer(agent, send) : h("p.hint", "It takes the role member to write to an agent.");
  return [
    heading("Chat", choice, may("member") && h("a.button", { href: address }, "New chat")),
    h("div.chat", threads, h("section.talk", talk, foot)),
  ];
}

function composer(agent, send) {
  const errors = h("div", { role: "alert" });
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  };
  const input = h("textarea", {
    rows: 2,
    placeholder: `Write to ${agent}`,
    "aria-label": "Message",
    autofocus: true,
    onkeydown,
  });
  const files = h("input", { type: "file", multiple: true, "aria-label": "Attach files" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (input.readOnly || !(input.value.trim() || files.files.length)) return;
    input.readOnly = true;
    try {
      const attached = await Promise.all([...files.files].map(attach));
      await send(attached.length ? [input.value, ...attached] : input.value);
      input.value = files.value = "";
      fill(errors);
    } catch (error) {
      fill(errors, problem(error));
    }
    input.readOnly = false;
  };
  const element = h("form.composer", { onsubmit }, errors, h("div.row", input, h("button.primary", "Send")), files);
  return element;
}
