// What the hub has said, and what follows from it. Nothing here touches the page.

export const TIMELINE_HOURS = 3;

/** In the order that a person is needed. */
export const STATES = {
  waiting: "Waiting",
  error: "Failed",
  done: "Done",
  working: "Working",
  idle: "Idle",
  unreachable: "Unreachable",
  // The page's own word for an agent that has ended, and can be resumed.
  stopped: "Stopped",
};

const STATE_OF_STATUS = { "needs-attention": "waiting", error: "error", completed: "done" };
const AT_REST = ["error", "done", "idle"];

export const model = {
  // connecting, live, lost or locked
  link: "connecting",
  operator: false,
  // By key.
  agents: new Map(),
  // By id, oldest first.
  requests: new Map(),
  unread: new Map(),
  // By agent key, oldest first: [when it began, state]. The state is null while it was away.
  timeline: new Map(),
  // For the operator. By agent key: its title and its current or last action.
  activity: new Map(),
  // Those that can be resumed, in the shape of agents, and the names that have a worktree.
  stopped: new Map(),
  worktrees: new Set(),
  glance: [],
  // In the same shape, the conversations that a search has led to.
  found: new Map(),
  // By name, the hosts that are linked over SSH.
  hosts: new Map(),
  // The last reading, and whether a later one has failed.
  health: null,
  healthUnknown: false,
};

export function setAgent(agent, now) {
  const { key } = agent;
  if (agent.gone) {
    model.agents.delete(key);
    model.timeline.delete(key);
    return;
  }
  if (model.agents.get(key)?.state !== agent.state) {
    const changes = model.timeline.get(key) ?? [];
    changes.push([now, agent.state]);
    while (changes[1]?.[0] < now - TIMELINE_HOURS * 3_600_000) changes.shift();
    model.timeline.set(key, changes);
  }
  model.agents.set(key, agent);
}

/** The hub's record, followed by the changes that arrived while it was on its way. */
export function setTimeline(recorded) {
  for (const [key, entries] of Object.entries(recorded)) {
    if (!model.agents.has(key) || !entries.length) continue;
    const changes = entries.map(([at, state]) => [Date.parse(at), state]);
    const later = (model.timeline.get(key) ?? []).filter(([at]) => at > changes.at(-1)[0]);
    model.timeline.set(key, [...changes, ...later]);
  }
}

export function setActivity(activity) {
  const line = (action) => action && `${action.tool} ${action.detail}`.trim();
  const entries = Object.entries(activity);
  model.activity = new Map(entries.map(([key, { title, action }]) => [key, { title, action: line(action) }]));
}

export function setStopped(resumable) {
  model.stopped = new Map();
  for (const { id, name, source, cwd: workspace, project, conversation, title, endedAt, ending } of resumable) {
    const [key, message] = [`stopped:${name}`, ending === "lost" ? "Lost in a crash or reboot" : title];
    const since = endedAt ?? "";
    model.stopped.set(key, { key, id, name, source, workspace, project, conversation: conversation || null, message, since, state: "stopped", left: true });
  }
}

export const project = (workspace) => workspace.split(/[\\/]/).findLast(Boolean) ?? "";

/** An agent's host, unless it is the hub's own. */
export const farHost = ({ host }) => (model.health && host !== model.health.host ? host : "");

/** Such as `3 files +40 −2`. Empty if nothing has changed. */
export const amount = (changes) =>
  changes?.files ? `${changes.files} file${changes.files > 1 ? "s" : ""} +${changes.added} −${changes.removed}` : "";

export const holdsMail = (status) => status === "busy" || status === "dnd";

export const isTask = ({ key }) => /^(fleet:.*[/:])?task:/.test(key);

export const stateOf = (notification) => STATE_OF_STATUS[notification.status] ?? "idle";

/** The key of the agent that a notification is about. A posted event's does not name it. */
export const subjectOf = ({ agent, remote, host, source, sessionId, task }) =>
  agent || `${remote ? `fleet:${host}/` : ""}event:${source}:${sessionId || task}`;

/** On a host that this hub reaches over SSH. Its other `fleet:` agents are only seen, through a broker. */
export const isLinked = ({ key }) => key.startsWith("fleet:ssh:");

/** The key here of an agent that a linked host, or this one if none is named, has just started. */
export const keyHere = (key, host) => (host ? `fleet:ssh:${host}:${key}` : key);

/** Whether the routes about an agent lead to it. Those about a task stop at this host. */
export const isReachable = (agent) =>
  model.operator &&
  !/(^|:)event:/.test(agent.key) &&
  (!agent.key.startsWith("fleet:") || (isLinked(agent) && !isTask(agent)));

/** A route about one agent. A key is surer than a name, but only while it is listed. */
export function agentPath(agent, part) {
  const name = isLinked(agent) ? `${agent.name}@${agent.host}` : agent.name;
  return `agents/${encodeURIComponent(agent.left || agent.key.includes("/") ? name : agent.key)}/${part}`;
}

export const taskPath = ({ name }, part) => `tasks/${encodeURIComponent(name)}${part}`;

/** What an agent last said of itself, less its name. */
export const saying = ({ name, message }) =>
  message.startsWith(`${name} `) ? message.slice(name.length + 1) : message;

const compare = (a, b) => (a > b) - (a < b);

/** In the order of `petbridge ls`: the newest first. */
export const inState = (state) =>
  [...(state === "stopped" ? model.stopped : model.agents).values()]
    .filter((agent) => agent.state === state)
    .sort((a, b) => compare(b.since, a.since) || compare(a.key, b.key));

/**
 * The keys of the listed agents that wait, or rest on a result that nobody has read.
 * A notification outlives an agent that has quit, and a posted one an agent that has moved on.
 */
export function needing() {
  const keys = new Set(inState("waiting").map(({ key }) => key));
  for (const { agent } of model.requests.values()) if (model.agents.has(agent)) keys.add(agent);
  for (const notification of model.unread.values()) {
    const agent = model.agents.get(subjectOf(notification));
    if (AT_REST.includes(agent?.state) && stateOf(notification) !== "waiting") keys.add(agent.key);
  }
  return keys;
}

/** Whether every word of a search is somewhere in `texts`. */
export function matches(search, texts) {
  const all = texts.join(" ").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => all.includes(word));
}
