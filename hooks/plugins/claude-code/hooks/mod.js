// Written by petbridge. A Claude Code mod that calls in to the hub, as docs/channels.md describes.
// With no hub it does nothing. It does not load if `$` is stored, or passed with a spread.
const SOCKET = "@SCRIPT@".replace(/hook\.sh$/, "hub.sock");
const MARKS = "@SCRIPT@".replace(/hook\.sh$/, "tool-marks");
// The hub answers a poll within 25 s.
const TIMEOUTS = { poll: 40000, tell: 10000 };
// The most that Claude Code is kept waiting for the hub to take a hook.
const HOOK_MS = 500;
// Tool calls that come within this time are reported in one batch.
const GATHER_MS = 200;
// How long a submitted prompt may take to begin its turn.
const BEGIN_MS = 3000;
const RETRY_MS = { first: 100, longest: 1000 };
const REMEMBERED = 100;
const STATES = { busy: "working", waiting: "waiting", idle: "idle" };
// Web tools are left out: Claude Code stops moving their calls to the background if a mod listens.
const TRACKED = { tool: /^(?!Web(Fetch|Search)$)/ };
const UNTRACKED = { tool_name: /^Web(Fetch|Search)$/ };
const ANSWERED = "petbridge: this call has been answered from elsewhere.";

const TOO_LATE = { outcome: "refused", cause: "it was answered in its terminal first" };
const AFTER_ESC = {
  outcome: "refused",
  cause: "Claude Code takes no turn from a mod after Esc, or when a hook blocks it",
  fix: "Submit any prompt in its terminal.",
};

let caller;
let connected = false;
// Whether the hub may have missed some news, and so must be sent the whole state.
let hasMissed = false;
let telling = Promise.resolve();
const gathered = [];
let runningTurn;
let runningPrompt;
let submitting;
// The outcome of each recent delivery, in case the hub was killed before it got the result.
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

// Sends one call at a time, so that the hub gets the news in the order that it happened.
function queue($, news) {
  const send = () => (connected ? call($, "tell", news) : Promise.reject());
  telling = telling.then(send).catch(() => (hasMissed = true));
  return telling;
}

async function tellAll($) {
  hasMissed = false;
  for (const { news } of dialogs.values()) tell($, [news]);
  await tell($, stateNews((await $.session.info()).state));
}

function tell($, news) {
  tellGathered($);
  return queue($, news);
}

// Batches a tool call's hook for the hub. While the mod reports these, hook.sh skips them.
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
      // Resend the state first: a poll can block for long, and a hub that still knows this caller
      // does not probe it again.
      if (hasMissed) {
        connected = true;
        await tellAll($);
      }
      const { commands } = await call($, "poll");
      connected = true;
      pause = RETRY_MS.first;
      for (const command of commands) obey($, command).catch(() => {});
    } catch {
      [connected, hasMissed] = [false, true];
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
      await tellAll($);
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
    const { state, promptId: before } = await $.session.info();
    if (state && state.status !== "idle") {
      const cause = state.status === "busy" ? "the agent is working" : "a dialog is open";
      return { outcome: "refused", cause, later: true };
    }
    const submitted = (submitting = { text, begun: deferred() });
    const entered = await $.prompt.submit(isPrompt ? { text, asUser: true } : { text });
    if (entered.drop !== undefined) return AFTER_ESC;
    // So far the prompt is only in Claude Code's own queue, which is lost if it is stopped.
    const turn = await Promise.race([submitted.begun.promise, $.clock.sleep(BEGIN_MS)]);
    if (turn) return { outcome: "taken", turn };
    const { promptId } = await $.session.info();
    if (promptId !== before) return { outcome: "taken", turn: promptId };
    return { outcome: "uncertain", cause: "it was sent, but no turn began" };
  } catch {
    // The error's message is left out, since it may quote the text.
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

// Finds the tool call behind a PermissionRequest hook. The hook has no call id, so match its input.
function callOf(e) {
  const isAlike = (call) => call.agentId === e.agent_id && call.tool === e.tool_name;
  const alike = [...calls.values()].filter((call) => isAlike(call) && !call.dialog && !call.started);
  const asks = wordsOf(e.tool_name, e.tool_input);
  return alike.find((call) => call.asks === asks) ?? (alike.length === 1 ? alike[0] : undefined);
}

function wordsOf(tool, input) {
  return JSON.stringify([tool, input]);
}

// Reports a dialog to the hub, and returns it. Its `answer` resolves to the hub's answer, or to
// undefined if the dialog closes any other way.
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
  // The person may have pressed a key at the same moment. Whether the tool runs shows who won.
  const allowed = answer.verdict === "allow";
  const runs = dialog.call ? await dialog.call.runs.promise : allowed;
  return runs === allowed ? { outcome: "taken" } : TOO_LATE;
}

// Mirrors `reply_to` in the connector. No decision saves a rule or changes the mode.
function decisionOf({ tool_name, tool_input }, { verdict, reason, choices = [] }) {
  if (verdict !== "allow") return { behavior: "deny", message: reason || "The user refused this." };
  if (tool_name === "ExitPlanMode") return { behavior: "allow", updatedInput: tool_input };
  if (tool_name !== "AskUserQuestion") return { behavior: "allow" };
  const pairs = choices.map((chosen, n) => [tool_input.questions[n].question, chosen.join(", ")]);
  return { behavior: "allow", updatedInput: { ...tool_input, answers: Object.fromEntries(pairs) } };
}

// A handler times out after 10 s, not counting time spent in its own calls, so keep a `sleep`
// running. A call to the hub would not do, since the dialog must survive the hub exiting.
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

// A subagent's dialog shows only after this returns, so the hub's answer goes to `trackCall`. If
// the answer allows the call, `trackCall` repeats it, and that second attempt is allowed here.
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
    // The first attempt's dialog stays up until the tool ends, but the agent is not waiting on it.
    call.dialog = undefined;
    if (!dialogs.size) tell($, stateNews({ status: "busy" }));
    const second = await next(e);
    return call.refusedRun && JSON.stringify(second).includes(ANSWERED) ? await first : second;
  } finally {
    const hasSucceeded = call.started && !call.hasEnded && !next.signal.aborted;
    if (hasSucceeded && call.payload) gather($, "PostToolUse", call.payload);
    calls.delete(id);
    call.runs.resolve(false);
    closeDialog($, call.dialog);
  }
}

// A Yes at the first attempt's dialog must not run a call that the hub's answer denied or has run.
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

// Reports a call's start at `tool.check`, which follows the PreToolUse hooks. The mod needs that
// event anyway, for the input that a PermissionRequest would show.
async function startTool($, e, next) {
  // A turn may have begun with no UserPromptSubmit, or before this mod loaded.
  if (caller && !e.agentId) runningPrompt ??= (await $.session.info().catch(() => ({}))).promptId;
  const call = calls.get(e.tool_use_id);
  const payload = { prompt_id: runningPrompt, tool_name: e.tool, agent_id: e.agentId };
  if (e.tool_use_id) gather($, "PreToolUse", payload);
  if (call) {
    call.asks = wordsOf(e.tool, e.input);
    call.payload = { ...payload, tool_input: e.input };
  }
  return next(e);
}

// For a call that failed or is not tracked. It runs before `trackCall` returns, which reports the
// end of any other call.
function endTool($, e, next) {
  const call = calls.get(e.tool_use_id);
  if (call && !call.refusedRun) call.hasEnded = true;
  gather($, e.hook_event_name, { ...e, tool_response: undefined });
  return next(e);
}

// The hook of a prompt that the hub sent needs no reply. So the mod reports it, and writes its id
// to a file that makes hook.sh skip it. An environment variable would slow every later tool call.
async function beginTurn($, e, next) {
  runningPrompt = e.prompt_id;
  if (submitting && e.prompt?.includes(submitting.text.trim())) {
    submitting.begun.resolve(e.prompt_id);
    const news = { type: "hook", event: "UserPromptSubmit", payload: { ...e, prompt: undefined } };
    const written = $.fs.write(`${MARKS}/${e.session_id}.prompt`, `${e.prompt_id}\n`);
    if (await written.then(() => true, () => false)) tell($, [news]);
  } else {
    // An "idle" from before this turn must not reach the hub after the turn's first hook.
    await catchUp($);
  }
  return next(e);
}

// Waits a moment for the hub to get all the news so far.
function catchUp($) {
  return Promise.race([tellGathered($), $.clock.sleep(HOOK_MS).catch(() => {})]);
}

// Sends the batch first: a "working" that came after the turn's last hook would read as a new turn.
async function endTurn($, e, next) {
  runningPrompt = undefined;
  await catchUp($);
  return next(e);
}

function stateNews(state) {
  // A picker that the person opened is not a request, so it is not reported as waiting.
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
    // A headless run exits after its turn, so it gets no channel: its Stop hook announces mail.
    if (e.isInteractive) start($).catch(() => {});
    return next(e);
  });
  on("session.state", async ($, e, next) => {
    // For a call that is not tracked, this state change is the only sign of a Yes at its dialog.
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
  on("tool.check", async ($, e, next) => startTool($, e, next));
  on("tool.run", TRACKED, async ($, e, next) => runOnce($, e, next));
  on("classic.PermissionRequest", async ($, e, next) => {
    if (!caller) return next(e);
    return e.agent_id ? askSubagent($, e, next, callOf(e)) : askMain($, e, next, callOf(e));
  });
  // Each event is registered by name, since every event that a mod handles costs the agent time.
  on("classic.PostToolUse", UNTRACKED, async ($, e, next) => endTool($, e, next));
  on("classic.PostToolUseFailure", async ($, e, next) => endTool($, e, next));
  on("classic.UserPromptSubmit", async ($, e, next) => beginTurn($, e, next));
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
