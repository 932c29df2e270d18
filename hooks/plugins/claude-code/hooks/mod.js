// Written by petbridge. A Claude Code mod that calls in to the hub, as docs/channels.md describes.
// With no hub it does nothing. It does not load if `$` is stored, or passed with a spread.
const SOCKET = "@SCRIPT@".replace(/hook\.sh$/, "hub.sock");
const MARKS = "@SCRIPT@".replace(/hook\.sh$/, "tool-marks");
// The hub answers a poll within 25 s.
const TIMEOUTS = { poll: 40000, tell: 10000 };
// The most that Claude Code is kept waiting for the hub to take a hook.
const HOOK_MS = 500;
// The longest that news which is not urgent waits, to be sent with other news.
const GATHER_MS = 200;
// How long a submitted prompt may take to begin its turn.
const BEGIN_MS = 3000;
const RETRY_MS = { first: 100, longest: 1000 };
const REMEMBERED = 100;
// The most that the hub takes in one call.
const MAX_NEWS = 100;
const STATES = { busy: "working", waiting: "waiting", idle: "idle" };
// Web tools are left out: Claude Code stops moving their calls to the background if a mod listens.
// Their own hooks report them, so hook.sh names them too.
const TRACKED = { tool: /^(?!Web(Fetch|Search)$)/ };
const PATH_KEYS = ["file_path", "notebook_path", "path"];
const ANSWERED = "petbridge: this call has been answered from elsewhere.";

const TOO_LATE = { outcome: "refused", cause: "it was answered in its terminal first" };
const AFTER_ESC = {
  outcome: "refused",
  cause: "Claude Code takes no turn from a mod after Esc, or when a hook blocks it",
  fix: "Submit any prompt in its terminal.",
};

let caller;
let home;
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

// Sends `news` after all that was gathered. One call goes at a time, so that the hub gets the news
// in the order that it happened.
function tell($, news) {
  const batch = [...gathered.splice(0), ...news].slice(-MAX_NEWS);
  const send = () => (connected ? call($, "tell", batch) : Promise.reject());
  telling = telling.then(send).catch(() => (hasMissed = true));
  return telling;
}

async function tellAll($) {
  hasMissed = false;
  for (const { news } of dialogs.values()) tell($, [news]);
  await tell($, stateNews((await $.session.info()).state));
}

// Keeps news for the next call to the hub, since each call takes Claude Code a few milliseconds.
function gather($, news) {
  if (!gathered.length) $.clock.sleep(GATHER_MS).then(() => tellGathered($), () => {});
  gathered.push(...news);
}

function tellGathered($) {
  return gathered.length ? tell($, []) : telling;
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

// Finds the tool call behind a PermissionRequest hook, which has no call id. A hook may have
// rewritten the input, so the only call of that tool which is still to start matches too.
function callOf(e) {
  const isAlike = (call) => call.agentId === e.agent_id && call.tool === e.tool_name;
  const alike = [...calls.values()].filter((call) => isAlike(call) && !call.dialog && !call.started);
  const asks = comparable(e.tool_input, e.cwd);
  const same = alike.find((call) => asks === comparable(call.asked ?? call.input, e.cwd));
  return same ?? (alike.length === 1 ? alike[0] : undefined);
}

// In a request, Claude Code has reordered the input's keys and made its path absolute.
function comparable(input, cwd) {
  const valueOf = (key) => (PATH_KEYS.includes(key) ? absolute(`${input[key]}`, cwd) : input[key]);
  return JSON.stringify(Object.keys(input).sort().map((key) => [key, valueOf(key)]));
}

function absolute(path, cwd) {
  const expanded = path.replace(/^~(?=\/|$)/, () => home);
  const parts = [];
  for (const part of (expanded.startsWith("/") ? expanded : `${cwd}/${expanded}`).split("/")) {
    if (part === "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
}

// Reports a dialog to the hub, and returns it. Its `answer` resolves to the hub's answer, or to
// undefined if the dialog closes any other way.
function openDialog($, e, call) {
  const id = `${caller.instance}-${++dialogCount}`;
  const news = { type: "request", id, event: "PermissionRequest", payload: e };
  const dialog = { news, call, answer: deferred() };
  dialogs.set(id, dialog);
  if (call) Object.assign(call, { dialog, asked: e.tool_input });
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
  const asks = JSON.stringify(e.tool_input);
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
  const { tool_use_id: id, tool, agentId, requestMeta, ...input } = e;
  const call = { id, tool, agentId, input, runs: deferred(), answered: deferred() };
  // A turn may have begun with no UserPromptSubmit, or before this mod loaded.
  if (!agentId) runningPrompt ??= (await $.session.info().catch(() => ({}))).promptId;
  call.payload = { prompt_id: runningPrompt, tool_name: tool, agent_id: agentId };
  gather($, hookNews("PreToolUse", call.payload));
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
    calls.delete(id);
    call.runs.resolve(false);
    closeDialog($, call.dialog);
  }
}

// A Yes at the first attempt's dialog must not run a call that the hub's answer denied or has run.
async function runOnce($, e, next) {
  const call = calls.get(e.tool_use_id);
  if (answeredCalls.has(e.tool_use_id) && (!call || call.denial || call.started)) {
    if (call) call.refusedRun = true;
    return { deny: ANSWERED };
  }
  if (!call) return next(e);
  call.started = true;
  call.runs.resolve(true);
  closeDialog($, call.dialog);
  let event = "PostToolUseFailure";
  try {
    const result = await next(e);
    if (!result.isError && result.deny === undefined) event = "PostToolUse";
    return result;
  } finally {
    // The hub needs the input only to match the call's end to its request.
    gather($, hookNews(event, { ...call.payload, tool_input: call.asked }));
  }
}

// The hook of a prompt that the hub sent needs no reply. So the mod reports it, and writes its id
// to a file that makes hook.sh skip it. An environment variable would slow every later tool call.
async function beginTurn($, e, next) {
  runningPrompt = e.prompt_id;
  if (submitting && e.prompt?.includes(submitting.text.trim())) {
    submitting.begun.resolve(e.prompt_id);
    const news = hookNews("UserPromptSubmit", { ...e, prompt: undefined });
    const written = $.fs.write(`${MARKS}/${e.session_id}.prompt`, `${e.prompt_id}\n`);
    if (await written.then(() => true, () => false)) gather($, news);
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

function hookNews(event, payload) {
  return [{ type: "hook", event, payload }];
}

function stateNews(state) {
  // A picker that the person opened is not a request, so it is not reported as waiting.
  if (!state || state.waitingFor === "dialog open") return [];
  return [{ type: "state", state: STATES[state.status], evidence: state.waitingFor ?? state.status }];
}

async function start($) {
  if (caller || (await $.env.get("PET_BRIDGE_URL"))) return;
  home = await $.env.get("HOME");
  const since = await $.clock.now();
  const instance = `${since}-${Math.random().toString(36).slice(2)}`;
  caller = { source: "claude-code", channel: "mod", instance, since };
  await keepPolling($);
}

// Each event that is named here costs the agent time, even where its matcher does not match.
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
    // The start of a turn that the hub sent can go in one call with the delivery's result.
    if (submitting) gather($, stateNews(e));
    else tell($, stateNews(e));
    return next(e);
  });
  on("turn.start", async ($, e, next) => {
    if (e.agentId === undefined) runningTurn = e.turnId;
    return next(e);
  });
  on("tool.call", TRACKED, async ($, e, next) => (caller ? trackCall($, e, next) : next(e)));
  on("tool.run", TRACKED, async ($, e, next) => runOnce($, e, next));
  on("classic.PermissionRequest", async ($, e, next) => {
    if (!caller) return next(e);
    return e.agent_id ? askSubagent($, e, next, callOf(e)) : askMain($, e, next, callOf(e));
  });
  on("classic.UserPromptSubmit", async ($, e, next) => beginTurn($, e, next));
  on("classic.SessionStart", async ($, e, next) => {
    // After /clear the conversation has another id, which every call carries.
    tell($, []);
    return next(e);
  });
  on("classic.Interrupt", async ($, e, next) => {
    tell($, hookNews("Interrupt", e));
    return endTurn($, e, next);
  });
  on("classic.Stop", async ($, e, next) => endTurn($, e, next));
  on("classic.StopFailure", async ($, e, next) => endTurn($, e, next));
}
