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
};

const STATE_OF_STATUS = { "needs-attention": "waiting", error: "error", completed: "done" };

export const model = {
  // connecting, live, lost or locked
  link: "connecting",
  operator: false,
  agents: new Map(),
  approvals: new Map(),
  // By agent key, oldest first: [when it began, state].
  timeline: new Map(),
  unread: [],
  unreadCount: 0,
  health: null,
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

export const project = (workspace) => workspace.split(/[\\/]/).findLast(Boolean) ?? "";

export const holdsMail = (status) => status === "busy" || status === "dnd";

export const stateOf = (notification) => STATE_OF_STATUS[notification.status] ?? "idle";

/** The key of the agent that a notification is about. A posted event's does not name it. */
export const subjectOf = ({ agent, remote, host, source, sessionId, task }) =>
  agent || `${remote ? `fleet:${host}/` : ""}event:${source}:${sessionId || task}`;

/** Whoever has waited longest leads the waiting. In other states the newest does. */
export function inState(state) {
  const found = [...model.agents.values()].filter((agent) => agent.state === state);
  found.sort((a, b) => a.since.localeCompare(b.since) || a.key.localeCompare(b.key));
  return state === "waiting" ? found : found.reverse();
}

/** How many agents are waiting or have something unread, and the most pressing of their states. */
export function need() {
  const approvals = [...model.approvals.values()];
  const waiting = new Set(inState("waiting").map((agent) => agent.key));
  for (const { agent } of approvals) if (agent) waiting.add(agent);
  const all = new Set([...waiting, ...model.unread.map(subjectOf)]);
  // Only the operator is told whose an approval is.
  const count = model.operator ? all.size : Math.max(all.size, approvals.length);
  const states = new Set(model.unread.map(stateOf));
  if (waiting.size || approvals.length) states.add("waiting");
  return { count, state: Object.keys(STATES).find((state) => states.has(state)) ?? "idle" };
}
