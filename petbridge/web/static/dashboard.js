// The dashboard's wiring: the hub's stream into the model, and the model onto the page.

import { showAgents } from "./agents.js";
import { explain, follow, get, now, post, token } from "./api.js";
import { guardApprovals, showApprovals } from "./approvals.js";
import { byId, merged, toast } from "./dom.js";
import { showHealth } from "./health.js";
import { showMasthead } from "./masthead.js";
import { TIMELINE_HOURS, model, setAgent, setTimeline } from "./model.js";
import { showPanel } from "./panel.js";
import { Player } from "./player.js";
import { tick } from "./time.js";
import { showUnread } from "./unread.js";

const HEALTH_MS = 10_000;
const MASCOT_MS = 4_000;

const render = merged(() => {
  guardApprovals(() => {
    document.body.dataset.link = model.link;
    byId("lost").hidden = model.link !== "lost";
    byId("locked").hidden = model.link !== "locked";
    byId("board").hidden = model.link === "locked" || model.link === "connecting";
    byId("read-only").hidden = model.operator;
    showMasthead();
    showApprovals();
    showAgents();
    showUnread();
    showHealth();
    showPanel();
  });
}, 30);

/** A failure needs no word of its own: the stream says when the hub is lost. */
const reader = (path, take) =>
  merged(async () => {
    const reply = await get(path).catch(() => null);
    if (reply) await take(reply);
    render();
  }, 100);

const mascot = new Player(byId("mascot"), MASCOT_MS);
// Asked for, not streamed: a browser keeps only six connections to the hub for all its tabs.
const readScene = reader("pet/scene", ({ scene }) => mascot.play(scene));
const readHealth = reader("health", (health) => (model.health = health));
const readTimeline = reader(`timeline?hours=${TIMELINE_HOURS}`, (r) => setTimeline(r.timeline));
const readUnread = reader("notifications", (reply) => {
  model.unread = reply.notifications;
  model.unreadCount = reply.unreadCount;
  readScene();
});

const HANDLERS = {
  ready({ agents, approvals }) {
    model.link = "live";
    model.operator = token.get() !== null;
    model.agents = new Map(agents.map((agent) => [agent.key, agent]));
    model.approvals = new Map(approvals.map((approval) => [approval.id, approval]));
    model.timeline.clear();
    for (const read of [readUnread, readHealth, readTimeline]) read();
  },
  agent(agent) {
    if (model.agents.get(agent.key)?.state !== agent.state) readScene();
    setAgent(agent, now());
  },
  approval(approval) {
    if (approval.gone) model.approvals.delete(approval.id);
    else model.approvals.set(approval.id, approval);
  },
  notification: readUnread,
  cleared: readUnread,
};

function onEvent(name, data) {
  if (!Object.hasOwn(HANDLERS, name)) return;
  HANDLERS[name](data);
  render();
}

function onLost(locked) {
  model.link = locked ? "locked" : "lost";
  // Whoever asked has been let go by now, so these can no longer be answered.
  model.approvals.clear();
  if (locked) Object.assign(model, { operator: false, agents: new Map(), unread: [] });
  render();
}

/** The code is in the fragment, which reaches no log, and is taken out of the history at once. */
async function signIn() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  try {
    token.set((await post("sign-in", { code })).secret);
  } catch (error) {
    toast(explain(error));
  }
}

await signIn();
const restart = follow(() => (token.get() ? "stream?approver=dashboard" : "stream"), onEvent, onLost);
addEventListener("hashchange", () => signIn().then(restart));

byId("sign-out").addEventListener("click", async () => {
  try {
    await post("sign-out");
    token.forget();
    restart();
  } catch (error) {
    toast(explain(error));
  }
});

function refresh() {
  if (document.hidden || model.link !== "live") return;
  readHealth();
  readScene();
}

setInterval(() => document.hidden || tick(), 1000);
setInterval(refresh, HEALTH_MS);
document.addEventListener("visibilitychange", () => {
  // A hidden tab's timers, and so its retries, may be a minute apart.
  if (!document.hidden && model.link === "lost") restart();
  refresh();
});
