// Written by petbridge. A Claude Code mod that calls in to the hub, as docs/channels.md describes.
// With no hub it does nothing. It does not load if `$` is stored, or passed with a spread.
const SOCKET = "@SCRIPT@".replace(/hook\.sh$/, "hub.sock");
// The hub answers a poll within 25 s.
const TIMEOUTS = { poll: 40000, tell: 10000 };
// The most that Claude Code is kept waiting for the hub to take a hook.
const HOOK_MS = 500;
// Tool calls that come within this time are told together.
const GATHER_MS = 200;
const RETRY_MS = { first: 100, longest: 1000 };
const REMEMBERED = 100;
const STATES = { busy: "working", waiting: "waiting", idle: "idle" };
// Claude Code stops moving a web call to the background once a mod may hear of it.
const TRACKED = { tool: /^(?!Web(Fetch|Search)$)/ };
const ANSWERED = "petbridge: this call has been answered from elsewhere.";

const TOO_LATE = { outcome: "refused", cause: "it was answered in its terminal first" };
const AFTER_ESC = {
  outcome: "refused",
  cause: "Claude Code takes no turn from a mod after Esc, or when a hook blocks it",
  fix: "Submit any prompt in its terminal.",
};

let caller;
let connected = false;
let telling = Promise.resolve();
const gathered = [];
let runningTurn;
let latestPrompt;
let submitting;
// The outcome of each recent delivery, for a hub that was killed before it heard.
const outcomes = new Map();
// The tool calls under way, by Claude Code's id, and the open dialogs, by an id of ours.
const calls = new Map();
const dialogs = new Map();
let dialogCount = 0;
// The recent calls of subagents that were answered from elsewhere.
const answeredCalls = new Map();

async function call($, route, news) {
  const body = JSON.stringify({ ...caller, conversation: await $.session.id(), news });
  const options = { method: "POST", body, socketPath: SOCKET, timeoutMs: TIMEOUTS[route] };
  const reply = await $.http.fetch(`http://localhost/channels/${route}`, options);
  if (!reply.ok) throw new Error(`The hub said ${reply.status}`);
  return JSON.parse(reply.text);
}

// One at a time, so that the hub hears things in the order that they happened.
function queue($, news) {
  telling = telling.then(() => connected && call($, "tell", news)).catch(() => {});
  return telling;
}

function tell($, news) {
  tellGathered($);
  return queue($, news);
}

// A tool call's hook. While the mod tells these, the hook script leaves them alone.
function gather($, event, payload) {
  if (gathered.push({ type: "hook", event, payload }) > 1) return;
  $.clock.sleep(GATHER_MS).then(() => tellGathered($)).catch(() => {});
}

function tellGathered($) {
  if (gathered.length) queue($, gathered.splice(0).slice(-REMEMBERED));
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
      for (const { news } of dialogs.values()) tell($, [news]);
      await tell($, stateNews((await $.session.info()).state));
      return { outcome: "taken" };
    case "deliver":
      remember(outcomes, command.delivery, deliver($, command));
      return outcomes.get(command.delivery);
    case "recall":
      return outcomes.get(command.delivery) ?? { outcome: "refused", cause: "it never arrived" };
    case "interrupt":
      return interrupt($);
    case "answer":
      return takeAnswer(command);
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

function remember(recent, key, value) {
  recent.set(key, value);
  if (recent.size > REMEMBERED) recent.delete(recent.keys().next().value);
}

function deferred() {
  let resolve;
  const promise = new Promise((given) => (resolve = given));
  return { promise, resolve };
}

// The hook that asks names no call, so it is found by what it asks for.
function callOf(e) {
  const isAlike = (call) => call.agentId === e.agent_id && call.tool === e.tool_name;
  const alike = [...calls.values()].filter((call) => isAlike(call) && !call.dialog && !call.started);
  const asks = wordsOf(e.tool_name, e.tool_input);
  return alike.find((call) => call.asks === asks) ?? (alike.length === 1 ? alike[0] : undefined);
}

function wordsOf(tool, input) {
  return JSON.stringify([tool, input]);
}

// Gives a dialog whose `answer` is the hub's, or nothing if it closes any other way.
function openDialog($, e, call) {
  const id = `${caller.instance}-${++dialogCount}`;
  const news = { type: "request", id, event: "PermissionRequest", payload: e };
  const dialog = { news, call, answer: deferred() };
  dialogs.set(id, dialog);
  if (call) call.dialog = dialog;
  tell($, [news]);
  return dialog;
}

function closeDialog($, dialog) {
  if (!dialog || !dialogs.delete(dialog.news.id)) return;
  dialog.answer.resolve();
  tell($, [{ type: "closed", id: dialog.news.id }]);
}

async function takeAnswer({ request, answer }) {
  const dialog = dialogs.get(request);
  if (!dialogs.delete(request)) return TOO_LATE;
  dialog.answer.resolve(answer);
  // A key may have come in the same instant. Whether the tool then runs shows which counted.
  const allowed = answer.verdict === "allow";
  const runs = dialog.call ? await dialog.call.runs.promise : allowed;
  return runs === allowed ? { outcome: "taken" } : TOO_LATE;
}

// As `reply_to` in the connector. No decision saves a rule or changes the mode.
function decisionOf({ tool_name, tool_input }, { verdict, reason, choices = [] }) {
  if (verdict !== "allow") return { behavior: "deny", message: reason || "The user refused this." };
  if (tool_name === "ExitPlanMode") return { behavior: "allow", updatedInput: tool_input };
  if (tool_name !== "AskUserQuestion") return { behavior: "allow" };
  const pairs = choices.map((chosen, n) => [tool_input.questions[n].question, chosen.join(", ")]);
  return { behavior: "allow", updatedInput: { ...tool_input, answers: Object.fromEntries(pairs) } };
}

// A handler has 10 s, not counting the time in which a call of its own is under way. A call to the
// hub will not do, since the dialog must outlast the hub.
async function stopTheClock($, dialog) {
  while (dialogs.has(dialog.news.id)) {
    if ((await $.process.run(["sleep", "20"])).exitCode !== 0) return;
  }
}

// The main conversation's dialog shows while this waits, and the first answer wins.
async function askMain($, e, next, call) {
  const dialog = openDialog($, e, call);
  const close = () => closeDialog($, dialog);
  next.signal.addEventListener("abort", close);
  const beneath = next(e);
  beneath.then((result) => result?.decision && close()).catch(() => {});
  stopTheClock($, dialog).catch(() => {});
  const answer = await dialog.answer.promise;
  return answer ? { decision: decisionOf(e, answer) } : beneath;
}

// A subagent's dialog shows only after this returns, so its answer goes to `trackCall`. That makes
// an allowed call again, and the second attempt is allowed here.
async function askSubagent($, e, next, call) {
  const asks = wordsOf(e.tool_name, e.tool_input);
  if (call?.allowed === asks) return { decision: { behavior: "allow" } };
  const result = await next(e);
  if (!call || call.allowed || result?.decision) return result;
  openDialog($, e, call).answer.promise.then((answer) => {
    if (!answer || call.started) return;
    if (answer.verdict === "allow") call.allowed = asks;
    else call.denial = decisionOf(e, answer).message;
    remember(answeredCalls, call.id, true);
    call.answered.resolve();
  });
  return result;
}

async function trackCall($, e, next) {
  const { tool_use_id: id, tool, agentId } = e;
  const call = { id, tool, agentId, runs: deferred(), answered: deferred() };
  calls.set(id, call);
  try {
    const first = next(e);
    await Promise.race([first, call.answered.promise]);
    // Returning ends the first attempt, and closes its dialog.
    if (call.denial) return { deny: call.denial };
    if (!call.allowed) return await first;
    // That dialog stays up until the tool ends, but the agent waits for nobody.
    call.dialog = undefined;
    if (!dialogs.size) tell($, stateNews({ status: "busy" }));
    const second = await next(e);
    return call.refusedRun && JSON.stringify(second).includes(ANSWERED) ? await first : second;
  } finally {
    calls.delete(id);
    call.runs.resolve(false);
    closeDialog($, call.dialog);
  }
}

// A Yes at the first attempt's dialog must not run what was denied, or has run, from elsewhere.
function runOnce($, e, next) {
  const call = calls.get(e.tool_use_id);
  if (answeredCalls.has(e.tool_use_id) && (!call || call.denial || call.started)) {
    if (call) call.refusedRun = true;
    return { deny: ANSWERED };
  }
  if (call) {
    call.started = true;
    call.runs.resolve(true);
    closeDialog($, call.dialog);
  }
  return next(e);
}

function endTool($, e, next) {
  gather($, e.hook_event_name, { ...e, tool_response: undefined });
  return next(e);
}

// A "working" that reached the hub after the turn's last hook would read as one more turn.
async function endTurn($, e, next) {
  await Promise.race([tellGathered($), $.clock.sleep(HOOK_MS).catch(() => {})]);
  return next(e);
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
    // Nothing else tells of a Yes at the dialog of a call that is not tracked.
    for (const dialog of dialogs.values()) {
      if (!dialog.call && e.status !== "waiting") closeDialog($, dialog);
    }
    tell($, stateNews(e));
    return next(e);
  });
  on("turn.start", async ($, e, next) => {
    if (e.agentId === undefined) runningTurn = e.turnId;
    return next(e);
  });
  on("tool.call", TRACKED, async ($, e, next) => (caller ? trackCall($, e, next) : next(e)));
  on("tool.check", async ($, e, next) => {
    const call = calls.get(e.tool_use_id);
    if (call) call.asks = wordsOf(e.tool, e.input);
    return next(e);
  });
  on("tool.run", TRACKED, async ($, e, next) => runOnce($, e, next));
  on("classic.PermissionRequest", async ($, e, next) => {
    if (!caller) return next(e);
    return e.agent_id ? askSubagent($, e, next, callOf(e)) : askMain($, e, next, callOf(e));
  });
  // Each by name, since every event that a mod hears costs the agent time.
  on("classic.PreToolUse", async ($, e, next) => {
    // Here alone, Claude Code gives a mod the call and not the hook's payload.
    const agent_id = calls.get(e.tool_use_id)?.agentId;
    gather($, "PreToolUse", { prompt_id: latestPrompt, tool_name: e.tool, agent_id });
    return next(e);
  });
  on("classic.PostToolUse", async ($, e, next) => endTool($, e, next));
  on("classic.PostToolUseFailure", async ($, e, next) => endTool($, e, next));
  on("classic.UserPromptSubmit", async ($, e, next) => {
    latestPrompt = e.prompt_id;
    if (e.prompt?.trim() === submitting?.text.trim()) submitting.turn = e.prompt_id;
    return next(e);
  });
  on("classic.SessionStart", async ($, e, next) => {
    // After /clear the conversation has another id, which every call carries.
    tell($, []);
    return next(e);
  });
  on("classic.Interrupt", async ($, e, next) => {
    tell($, [{ type: "hook", event: "Interrupt", payload: e }]);
    return endTurn($, e, next);
  });
  on("classic.Stop", async ($, e, next) => endTurn($, e, next));
  on("classic.StopFailure", async ($, e, next) => endTurn($, e, next));
}
