// The dashboard's wiring: the hub's stream into the model, and the model onto the page.

import { showAgents } from "./agents.js";
import { moving } from "./aim.js";
import { get, now, token } from "./api.js";
import { byId, merged } from "./dom.js";
import { showFound } from "./found.js";
import { showGlance } from "./glance.js";
import { showHealth } from "./health.js";
import { showMasthead } from "./masthead.js";
import { TIMELINE_HOURS, model, setActivity, setAgent, setStopped, setTimeline } from "./model.js";
import { showPanel } from "./panel.js";
import { arrive, onMove } from "./place.js";
import { Player } from "./player.js";
import { showPush } from "./push.js";
import { onSignChange, signIn } from "./sign-in.js";
import { showSpending } from "./spending.js";
import { showStart } from "./start.js";
import { follow } from "./stream.js";
import { tick } from "./time.js";
import { showUnread } from "./unread.js";
import { seekRequest, showRequests } from "./waiting.js";

const REFRESH_MS = 10_000;
const MASCOT_MS = 4_000;

function draw() {
  moving(() => {
    document.body.dataset.link = model.link;
    byId("lost").hidden = model.link !== "lost";
    byId("locked").hidden = model.link !== "locked";
    byId("board").hidden = model.link === "locked" || model.link === "connecting";
    byId("read-only").hidden = model.operator;
    byId("sign-out").hidden = !model.operator;
    showMasthead();
    showAgents();
    showFound();
    showUnread();
    showGlance();
    showHealth();
    showPush();
    showStart();
    showSpending();
    showPanel();
    showRequests();
  });
}

const render = merged(draw, 30);

/** For what the stream does not carry. After a failure, the next refresh asks again. */
const reader = (path, take, delay = 100) =>
  merged(async () => {
    await get(path).then(take, () => {});
    render();
  }, delay);

function operatorsReader(path, take, delay) {
  const read = reader(path, (reply) => model.operator && take(reply), delay);
  return () => model.operator && !document.hidden && read();
}

const mascot = new Player(byId("mascot"), MASCOT_MS);
const readScene = reader("pet/scene", ({ scene }) => mascot.play(scene));
const readTimeline = reader(`timeline?gaps=1&hours=${TIMELINE_HOURS}`, (r) => setTimeline(r.timeline), 500);
const readActivity = operatorsReader("activity", ({ activity }) => setActivity(activity), 700);
const readStopped = operatorsReader("resumable", ({ agents }) => setStopped(agents), 300);
const readWorktrees = operatorsReader("worktrees", ({ names }) => (model.worktrees = new Set(names)));
const readGlance = operatorsReader("glance", ({ agents }) => (model.glance = agents), 1000);
const readHosts = operatorsReader("hosts", ({ hosts }) => (model.hosts = byField("name", hosts)));
const readHealth = merged(async () => {
  const health = await get("health").catch(() => null);
  Object.assign(model, { health: health ?? model.health, healthUnknown: !health });
  render();
}, 0);

const byField = (field, items) => new Map(items.map((item) => [item[field], item]));

const HANDLERS = {
  ready({ agents, requests, unread }) {
    model.link = "live";
    model.operator = token.get() !== null;
    model.agents = byField("key", agents);
    model.requests = byField("id", requests);
    model.unread = byField("id", unread);
    model.timeline.clear();
    if (!model.operator) forgetContent();
    readTimeline();
    refresh();
    if (model.operator) dispatchEvent(new Event("hub-is-back"));
  },
  agent(agent) {
    const before = model.agents.get(agent.key);
    if (before?.state !== agent.state) readScene();
    // It may have been here before.
    if (!before) readTimeline();
    if (!before || agent.gone) for (const read of [readStopped, readWorktrees]) read();
    readActivity();
    readGlance();
    setAgent(agent, now());
  },
  request(request) {
    if (!request.gone) return model.requests.set(request.id, request);
    // Its card still holds the open request, and tells from it how that ended.
    Object.assign(model.requests.get(request.id) ?? {}, request);
    model.requests.delete(request.id);
  },
  notification(notification) {
    model.unread.set(notification.id, notification);
    readScene();
  },
  cleared({ notification }) {
    model.unread.delete(notification.id);
    readScene();
  },
};

function forgetContent() {
  for (const known of [model.activity, model.stopped, model.found, model.worktrees, model.hosts]) known.clear();
  model.glance = [];
}

let isReady = false;

function onEvent(name, data) {
  // Before `ready` comes a little history, in which notifications may be read ones.
  isReady ||= name === "ready";
  if (!isReady || !Object.hasOwn(HANDLERS, name)) return;
  HANDLERS[name](data);
  render();
}

function onLost(locked) {
  model.link = locked ? "locked" : "lost";
  if (locked) {
    model.operator = false;
    for (const known of [model.agents, model.requests, model.unread]) known.clear();
    forgetContent();
  }
  render();
}

function streamPath() {
  isReady = false;
  return token.get() ? "stream?unread=1&approver=dashboard" : "stream?unread=1";
}

async function followLink() {
  const { code, request } = arrive();
  if (request) seekRequest(request);
  if (code) await signIn(code);
  render();
}

function refresh() {
  if (document.hidden || model.link !== "live") return;
  for (const read of [readHealth, readScene, readActivity, readStopped, readWorktrees, readHosts, readGlance]) read();
}

await followLink();
const restart = follow(streamPath, onEvent, onLost, { endsWithToken: true });
onSignChange(restart);
onMove(draw);
addEventListener("hashchange", followLink);
byId("search").addEventListener("input", draw);
setInterval(() => document.hidden || tick(), 1000);
setInterval(refresh, REFRESH_MS);
// A phone that slept may hold a dead connection, and must not show old news as live.
document.addEventListener("visibilitychange", () => document.hidden || restart());
