// Unread notifications, newest first.

import { moving } from "./aim.js";
import { post } from "./api.js";
import { KeyedList, byId, h, setText } from "./dom.js";
import { matches, model, project, stateOf, subjectOf } from "./model.js";
import { go } from "./place.js";
import { age } from "./time.js";
import { toast, toastError } from "./toast.js";

const FIRST_PAGE = 8;
const PAGE = 50;

const list = new KeyedList(byId("unread"));
let mostShown = FIRST_PAGE;
// All that the search lets through, shown or not.
let found = [];

/** A session's notification outlasts its agent, which is then among the stopped. */
const agentOf = (notification) =>
  model.agents.get(subjectOf(notification)) ??
  (notification.remote ? null : [...model.stopped.values()].find((each) => each.conversation === notification.sessionId));

const nameOf = (notification) =>
  agentOf(notification)?.name ??
  (notification.agent.startsWith("session:") && notification.task || project(notification.workspace) || notification.source);

export function showUnread() {
  const search = byId("search").value;
  const all = [...model.unread.values()].reverse();
  found = search ? all.filter((n) => matches(search, [nameOf(n), n.title, n.message, n.source, n.host, n.workspace])) : all;
  const shown = found.slice(0, mostShown);
  const hadFocus = list.parent.contains(document.activeElement);
  list.show(shown.map((each) => ({ key: `${each.id} ${nameOf(each)}`, create: () => item(each) })));
  if (hadFocus && document.activeElement === document.body) {
    list.parent.querySelector(".dismiss")?.focus({ preventScroll: true });
  }
  setText(byId("unread-count"), `${all.length || ""}`);
  setText(byId("unread-note"), note(all.length));
  setText(byId("unread-more"), `Show more (${found.length - shown.length})`);
  setText(byId("read-all"), search ? "Mark these read" : "Mark all read");
  byId("unread-more").hidden = found.length === shown.length;
  byId("read-all").hidden = !(shown.length && model.operator);
  byId("to-unread").hidden = !all.length;
  setText(byId("to-unread"), `Unread ${all.length}`);
  list.parent.classList.toggle("watched", !model.operator);
}

function note(count) {
  if (found.length || model.link !== "live") return "";
  return count ? "None match." : "All caught up.";
}

function item(notification) {
  const { title, message, time } = notification;
  const name = nameOf(notification);
  const open = () => agentOf(notification) && go({ agent: agentOf(notification).key });
  return h(
    "li",
    { "data-state": stateOf(notification) },
    h("span.dot"),
    h("span.what", { click: open }, h("bdi", {}, name), h("span.title", {}, title)),
    age(time) ?? h("span"),
    h("button.quiet.dismiss", {
      click: () => markRead([notification]),
      "data-aim": "true",
      title: "Mark read",
      "aria-label": `Mark read: ${name}`,
    }),
    h("p", { title: message, click: open }, message),
  );
}

/** By id, so that one which arrives meanwhile stays unread. */
async function markRead(notifications) {
  const ids = (some) => ({ ids: some.map(({ id }) => id).reverse() });
  // Another hub has been told at once of the reading of its own.
  const own = notifications.filter(({ remote }) => !remote);
  const undo = async () => {
    const { count } = await post("notifications/restore", ids(own));
    if (count < own.length) toast(`${own.length - count} no longer held, and stayed read.`);
  };
  try {
    await post("notifications/ack", ids(notifications));
    const what = notifications.length === 1 ? nameOf(notifications[0]) : notifications.length;
    toast(`Marked read: ${what}`, own.length && (() => undo().catch(toastError)));
  } catch (error) {
    toastError(error);
  }
}

byId("read-all").addEventListener("click", () => markRead(found));
byId("to-unread").addEventListener("click", () => byId("unread-title").scrollIntoView());
byId("unread-more").addEventListener("click", () => {
  mostShown += PAGE;
  moving(showUnread);
});
