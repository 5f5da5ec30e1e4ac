// Who is signed in. The cookie is out of any script's reach; this holds what must be sent with it.
import { request } from "./http.js";

const ADDRESS = "/console/session";
const ROLES = ["viewer", "reviewer", "member", "admin", "owner"];

export const session = {};

/** Only decides what is offered. The gateway decides what is allowed. */
export const may = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);
export const rolesUpToOwn = () => ROLES.filter(may);
export const credentials = () => ({ "Roundel-CSRF": session.csrf, "X-Workspace-Id": session.workspace });

export async function resume() {
  try {
    Object.assign(session, await (await request(ADDRESS)).json());
  } catch (error) {
    if (error.status === 401) return false;
    throw error;
  }
  const linked = new URLSearchParams(location.search).get("workspace");
  if (linked) sessionStorage.workspace = linked;
  if (session.admin_key) session.workspace = sessionStorage.workspace ?? session.workspace;
  return true;
}

export async function begin(authorization) {
  const response = await request(ADDRESS, { method: "POST", headers: { Authorization: authorization } });
  sessionStorage.clear();
  Object.assign(session, await response.json());
}

export async function end() {
  await request(ADDRESS, { method: "DELETE", headers: credentials() });
  location.assign("/console");
}

export function switchWorkspace(id) {
  sessionStorage.workspace = id;
  location.assign("/console/runs");
}
