// Members, their keys, and the approvals that stand.
import { path, post, put, remove } from "../parts/api.js";
import { ask, destroy, showSecret } from "../parts/dialogs.js";
import { h } from "../parts/dom.js";
import { badge, clock } from "../parts/format.js";
import { runLink, table, toolbar } from "../parts/layout.js";
import { paged } from "../parts/paged.js";
import { may, rolesUpToOwn } from "../parts/session.js";
import { action, empty } from "../parts/states.js";

const ROLES = "A viewer reads. A reviewer also decides. A member also runs and edits. An admin also manages access.";
const LIFETIMES = [
  ["90", "In 90 days"],
  ["30", "In 30 days"],
  ["1", "In a day"],
  ["", "Never"],
];
const DAY_MS = 86_400_000;

const manages = (role) => may("admin") && may(role);
const listed =
  (columns, ...ifEmpty) =>
  (items) =>
    items.length ? table(columns, items) : empty(...ifEmpty);

export function members({ signal }) {
  function setRole(member) {
    const fields = [
      !member && { name: "principal", label: "Name", required: true },
      { name: "role", label: "Role", options: rolesUpToOwn(), value: member?.role ?? "reviewer", hint: ROLES },
    ];
    const title = member ? `The role of ${member.principal}` : "Add a member";
    return ask({ title, fields, submit: "Save" }, ({ principal = member.principal, role }) =>
      put(path`members/${principal}`, { role }).then(list.refresh),
    );
  }

  const buttons = (member) => [
    action("Change role", () => setRole(member), { class: "quiet" }),
    destroy(
      "Remove",
      member.principal,
      "Their keys are revoked, and the schedules and triggers that they made stop.",
      () => remove(path`members/${member.principal}`).then(list.refresh),
    ),
  ];
  const columns = [
    ["Name", (it) => h("strong", it.principal), "grow"],
    ["Role", (it) => h("span.tag", it.role)],
    ["Joined", (it) => clock(it.joined_at), "wide"],
    ["", (it) => manages(it.role) && buttons(it), "num buttons"],
  ];
  const list = paged(
    signal,
    "members",
    {},
    listed(columns, "No members yet", "Making a key for someone makes them one."),
  );
  return [toolbar(ROLES, may("admin") && action("Add a member", () => setRole(), { class: "primary" })), list];
}

export function keys({ signal }) {
  async function issue() {
    const fields = [
      { name: "principal", label: "For whom", required: true },
      { name: "role", label: "Role", options: rolesUpToOwn(), value: "reviewer", hint: ROLES },
      { name: "days", label: "Expires", options: LIFETIMES },
      may("owner") && { name: "can_delegate", label: "It may act for other people, as a chat bot does", type: "check" },
    ];
    const made = await ask({ title: "New key", fields, submit: "Make the key" }, ({ days, ...body }) =>
      post("keys", { ...body, expires_at: days && new Date(Date.now() + days * DAY_MS) }),
    );
    if (made)
      (list.refresh(), showSecret(`The key of ${made.principal}`, "Copy it now. It is never shown again.", made.key));
  }

  const state = (key) => (key.revoked_at ? "revoked" : Date.parse(key.expires_at) < Date.now() ? "expired" : "active");
  const revoke = (key) =>
    destroy("Revoke", `this key of ${key.principal}`, "It stops working at once, and so do its sessions.", () =>
      remove(path`keys/${key.id}`).then(list.refresh),
    );
  const columns = [
    ["For", (it) => [h("strong", it.principal), h("code.id.wide", it.id)], "grow"],
    ["Role", (it) => [h("span.tag", it.role), it.can_delegate && h("span.tag", "acts for others")], "wraps"],
    ["State", (it) => badge(state(it))],
    ["Made", (it) => clock(it.created_at), "wide"],
    ["Expires", (it) => (it.expires_at ? clock(it.expires_at) : "never"), "wide"],
    ["", (it) => state(it) === "active" && manages(it.role) && revoke(it), "num"],
  ];
  const list = paged(signal, "keys", {}, listed(columns, "No keys yet"));
  return [toolbar("A key signs a person or a program in.", action("New key", issue, { class: "primary" })), list];
}

export function grants({ signal }) {
  const revoke = ({ id, tool }) =>
    destroy("Revoke", `the grant for ${tool}`, "Its calls ask a person again.", () =>
      remove(path`grants/${id}`).then(list.refresh),
    );
  const columns = [
    ["Tool", (it) => h("code", it.tool), "grow"],
    ["Covers", (it) => (it.scope === "run" ? runLink(it.run, "one run") : "every run")],
    ["Given by", (it) => it.granted_by, "wide"],
    ["Expires", (it) => clock(it.expires_at), "wide"],
    ["", (it) => may("reviewer") && revoke(it), "num"],
  ];
  const none = ["No grant is in force", "A reviewer can make one while approving a call."];
  const list = paged(signal, "grants", {}, listed(columns, ...none), { on: /^review\.decided/ });
  return [toolbar("A grant lets calls of a tool go ahead unasked, for a time."), list];
}
