// Written by petbridge. A Claude Code mod that calls in to the hub, as docs/channels.md describes.
// With no hub it does nothing. It does not load if `$` is stored, or passed with a spread.
const SOCKET = "@SCRIPT@".replace(/hook\.sh$/, "hub.sock");
// The hub answers a poll within 25 s.
const TIMEOUTS = { poll: 40000, tell: 10000 };
// The most that Claude Code is kept waiting for the hub to take a hook.
const HOOK_MS = 500;
const RETRY_MS = { first: 100, longest: 1000 };
const REMEMBERED = 100;
const STATES = { busy: "working", waiting: "waiting", idle: "idle" };
// Hooks that need no reply. The hub counts one once, though the command hook sends it too.
const CARRIED = ["PostToolUse", "PostToolUseFailure", "Interrupt"];

const AFTER_ESC = {
  outcome: "refused",
  cause: "Claude Code takes no turn from a mod after Esc, or when a hook blocks it",
  fix: "Submit any prompt in its terminal.",
};

let caller;
let connected = false;
let telling = Promise.resolve();
let runningTurn;
let submitting;
// The outcome of each recent delivery, for a hub that was killed before it heard.
const outcomes = new Map();

async function call($, route, news) {
  const body = JSON.stringify({ ...caller, conversation: await $.session.id(), news });
  const options = { method: "POST", body, socketPath: SOCKET, timeoutMs: TIMEOUTS[route] };
  const reply = await $.http.fetch(`http://localhost/channels/${route}`, options);
  if (!reply.ok) throw new Error(`The hub said ${reply.status}`);
  return JSON.parse(reply.text);
}

// One at a time, so that the hub hears things in the order that they happened.
function tell($, news) {
  telling = telling.then(() => connected && call($, "tell", news)).catch(() => {});
  return telling;
}

async function keepPolling($) {
  let pause = RETRY_MS.first;
  for (;;) {
    try {
      const { commands } = await call($, "poll");
      connected = true;
      pause = RETRY_MS.first;
      for (const command of commands) obey($, command).catch(() => {});
    } catch {
      connected = false;
      await $.clock.sleep(pause);
      pause = Math.min(2 * pause, RETRY_MS.longest);
    }
  }
}

async function obey($, command) {
  await tell($, [{ type: "result", id: command.id, ...(await carryOut($, command)) }]);
}

async function carryOut($, command) {
  switch (command.do) {
    case "probe":
      await tell($, stateNews((await $.session.info()).state));
      return { outcome: "taken" };
    case "deliver":
      outcomes.set(command.delivery, deliver($, command));
      if (outcomes.size > REMEMBERED) outcomes.delete(outcomes.keys().next().value);
      return outcomes.get(command.delivery);
    case "recall":
      return outcomes.get(command.delivery) ?? { outcome: "refused", cause: "it never arrived" };
    case "interrupt":
      return interrupt($);
    default:
      return { outcome: "refused", cause: "the mod is older than the hub", fix: "Restart it." };
  }
}

async function deliver($, { text, isPrompt }) {
  try {
    const { state } = await $.session.info();
    if (state && state.status !== "idle") {
      const cause = state.status === "busy" ? "the agent is working" : "a dialog is open";
      return { outcome: "refused", cause, later: true };
    }
    const submitted = (submitting = { text });
    const entered = await $.prompt.submit(isPrompt ? { text, asUser: true } : { text });
    if (entered.drop !== undefined) return AFTER_ESC;
    return { outcome: "taken", turn: submitted.turn ?? (await $.session.info()).promptId };
  } catch {
    // The error's own words may quote the text.
    return { outcome: "refused", cause: "Claude Code did not take the text from the mod" };
  } finally {
    submitting = undefined;
  }
}

async function interrupt($) {
  try {
    await $.turn.abort({ turnId: runningTurn });
    return { outcome: "taken" };
  } catch {
    return { outcome: "refused", cause: "no turn is running" };
  }
}

function stateNews(state) {
  // A picker that the person has opened asks nothing of them.
  if (!state || state.waitingFor === "dialog open") return [];
  return [{ type: "state", state: STATES[state.status], evidence: state.waitingFor ?? state.status }];
}

async function start($) {
  if (caller || (await $.env.get("PET_BRIDGE_URL"))) return;
  const since = await $.clock.now();
  const instance = `${since}-${Math.random().toString(36).slice(2)}`;
  caller = { source: "claude-code", channel: "mod", instance, since };
  await keepPolling($);
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    // A headless run leaves after its turn, so it must hear of mail from its Stop hook.
    if (e.isInteractive) start($).catch(() => {});
    return next(e);
  });
  on("session.state", async ($, e, next) => {
    tell($, stateNews(e));
    return next(e);
  });
  on("turn.start", async ($, e, next) => {
    if (e.agentId === undefined) runningTurn = e.turnId;
    return next(e);
  });
  on("classic.*", async ($, e, next) => {
    const event = next.event.replace("classic.", "");
    if (event === "UserPromptSubmit" && e.prompt?.trim() === submitting?.text.trim()) {
      submitting.turn = e.prompt_id;
    }
    // After /clear the conversation has another id, which every call carries.
    if (event === "SessionStart") tell($, []);
    if (CARRIED.includes(event)) {
      const news = [{ type: "hook", event, payload: { ...e, tool_response: undefined } }];
      await Promise.race([tell($, news), $.clock.sleep(HOOK_MS).catch(() => {})]);
    }
    return next(e);
  });
}
