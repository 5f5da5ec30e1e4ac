// Who may do what in the workspace, and what it does by itself.
import { tabbed } from "../parts/layout.js";
import { may } from "../parts/session.js";
import { grants, keys, members } from "../workspace/access.js";
import { schedules, webhooks } from "../workspace/automation.js";

export default function workspace(page, view) {
  const views = may("admin") ? { members, keys, grants, webhooks, schedules } : { members, grants, schedules };
  return tabbed("Workspace", views, page, view in views ? view : "members");
}
