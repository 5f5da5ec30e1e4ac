// A conversation with an agent. It is a thread, and each message starts a run in it.
import { composer } from "../chat/composer.js";
import { conversation } from "../chat/conversation.js";
import { usable } from "../design/catalog.js";
import { get, path, post, randomId, withQuery } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { select } from "../parts/fields.js";
import { badge, clock } from "../parts/format.js";
import { gist } from "../parts/gist.js";
import { kept } from "../parts/kept.js";
import { heading } from "../parts/layout.js";
import { growing } from "../parts/paged.js";
import { go, note } from "../parts/router.js";
import { keepScroll } from "../parts/scroll.js";
import { may } from "../parts/session.js";
import { empty } from "../parts/states.js";

export default async function chat({ signal, query }, named) {
  const definitions = await usable();
  const agents = definitions.filter(({ kind, name }) => kind === "agent" || name === named);
  const { name: first } = agents.find(({ name }) => name === localStorage.agent) ?? firstChoice(agents);
  const agent = named ?? first;
  const address = path`/console/chat/${(localStorage.agent = agent)}`;
  const unbegun = kept(`new chat ${agent}`); // It keeps its id until its first message, so that its draft is found.
  const thread = query.thread || (unbegun.get() ?? `chat-${randomId()}`);
  if (!query.thread) unbegun.set(thread);
  if (!signal.aborted) note({ thread: query.thread }, address);

  async function send(input, id) {
    if (unbegun.get() === thread) unbegun.drop();
    if (!signal.aborted) note({ thread }, address);
    talk.toEnd();
    await post("runs", { target: agent, input, thread, metadata: { chat_message: id } }, { "Idempotency-Key": id });
    talk.refresh();
  }

  const found = definitions.find(({ name }) => name === agent);
  const foot = may("member")
    ? composer(agent, thread, send)
    : h("p.hint", "It takes the role member to write to an agent.");
  const opening = found
    ? empty(`Talk to ${agent}`, found.definition.description)
    : empty(`There is no agent named ${agent}`, "Choose another above.");
  const onRuns = (runs) => foot.settle?.(runs.map((run) => run.metadata.chat_message));
  const talk = conversation(signal, thread, opening, onRuns);
  const onchange = (event) => go(path`/console/chat/${event.target.value}`);
  const labels = new Map(agents.map(({ name, builtIn }) => [name, builtIn ? `${name} (built in)` : name]));
  if (!found) labels.set(agent, agent); // It may have been deleted, and its threads are still there.
  const choice = select([...labels], { value: agent, "aria-label": "Agent", onchange });
  return [
    heading("Chat", choice, may("member") && h("a.button", { href: address }, "New chat")),
    h("div.chat", threads(signal, agent, address, thread), h("section.talk", talk, foot)),
  ];
}

const firstChoice = (agents) => agents.find(({ name, builtIn }) => !builtIn || name === "generic_agent");

function threads(signal, target, address, shown) {
  const item = ({ id, first_input, status, updated_at }) =>
    h(
      "a.item",
      { href: withQuery(address, { thread: id }), "aria-current": id === shown },
      h("span.clip", gist(first_input) || id),
      h("span.meta", clock(updated_at), status !== "succeeded" && badge(status)),
    );
  const draw = (found) => (found.length ? h("div.card.items", found.map(item)) : h("p.hint", "No conversations yet."));
  const getPage = (page) => get("threads", { target, ...page });
  const list = growing(signal, `threads ${target}`, getPage, draw, { on: /^(run|review)\./ });
  keepScroll(list, "threads", signal);
  return list;
}
