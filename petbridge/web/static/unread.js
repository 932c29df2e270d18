// Unread notifications, newest first.

import { explain, post } from "./api.js";
import { KeyedList, byId, h, setText, toast } from "./dom.js";
import { model, project, stateOf, subjectOf } from "./model.js";
import { age } from "./time.js";

const MOST_SHOWN = 8;

const list = new KeyedList(byId("unread"));

const acknowledge = (path) => post(`notifications/${path}`).catch((error) => toast(explain(error)));

export function showUnread() {
  const shown = model.unread.slice(0, MOST_SHOWN);
  const more = model.unreadCount - shown.length;
  const hadFocus = list.parent.contains(document.activeElement);
  list.show(shown.map((each) => ({ key: each.id, create: () => item(each) })));
  if (hadFocus && document.activeElement === document.body) {
    list.parent.querySelector("button")?.focus({ preventScroll: true });
  }
  setText(byId("unread-count"), `${model.unreadCount || ""}`);
  setText(byId("unread-note"), shown.length ? (more > 0 ? `and ${more} more` : "") : "All caught up.");
  byId("read-all").hidden = !shown.length;
}

function item(notification) {
  const { id, title, message, workspace, source, time } = notification;
  const name = model.agents.get(subjectOf(notification))?.name ?? (project(workspace) || source);
  const click = () => acknowledge(`${encodeURIComponent(id)}/ack`);
  return h(
    "li",
    { "data-state": stateOf(notification) },
    h("span.dot"),
    h("span.what", {}, h("bdi", {}, name), h("span.title", {}, title)),
    age(time) ?? h("span"),
    h("button.quiet.dismiss", { click, title: "Mark read", "aria-label": `Mark read: ${name}` }),
    h("p", { title: message }, message),
  );
}

byId("read-all").addEventListener("click", () => acknowledge("ack-all"));
