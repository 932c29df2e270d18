// Interrupting, stopping, resuming, forking and handing off the agent whose panel is open.

import { post } from "./api.js";
import { byId } from "./dom.js";
import { launch } from "./launch.js";
import { agentPath, isLinked, isReachable, isTask, keyHere, model, taskPath } from "./model.js";
import { go } from "./place.js";
import { toast, toastError } from "./toast.js";

const SLOW_MS = 90_000;

let agent;

const isBusy = () => !agent.left && (agent.state === "working" || agent.state === "waiting");
// Which of another host's agents can be resumed is not known here, so that host is left to say.
const canResume = () => (isLinked(agent) ? agent.left : [model.stopped, model.found].some((known) => known.has(`stopped:${agent.name}`)));

const CONTROLS = {
  interrupt: {
    fits: () => isBusy() && !isTask(agent),
    act: () => post(agentPath(agent, "interrupt")).then(({ note }) => note && toast(note)),
  },
  stop: {
    fits: () => (isTask(agent) ? isBusy() : !agent.left && !canResume()),
    act() {
      const path = isTask(agent) ? taskPath(agent, "/cancel") : agentPath(agent, "stop");
      return confirm(`Stop ${agent.name}? Its conversation is kept.`) && post(path, {}, SLOW_MS);
    },
  },
  resume: {
    fits: canResume,
    act: () => relaunch("resume", {}),
  },
  fork: {
    fits: canPassOn,
    act: () => confirm(`Start a copy of ${agent.name} in a new worktree?`) && relaunch("fork", {}),
  },
  handoff: {
    fits: canPassOn,
    act() {
      const question = `Which vendor takes over? It is sent the conversation of ${agent.name}.`;
      const vendor = prompt(question, agent.source === "codex" ? "claude" : "codex");
      return vendor && relaunch("handoff", { vendor });
    },
  },
};

function canPassOn() {
  return Boolean(agent.id) && !isTask(agent) && !isBusy();
}

async function relaunch(how, asked) {
  const host = isLinked(agent) && agent.host;
  const { key } = await launch(agentPath(agent, how), asked, host, toast);
  if (byId("panel").open) go({ agent: keyHere(key, host) });
}

export function showControls(shown) {
  agent = shown;
  for (const [id, { fits }] of Object.entries(CONTROLS)) byId(id).hidden = !(isReachable(agent) && fits());
}

for (const [id, { act }] of Object.entries(CONTROLS)) {
  const button = byId(id);
  button.addEventListener("click", async () => {
    button.disabled = true;
    await Promise.resolve(act()).catch(toastError);
    button.disabled = false;
  });
}
