// Written by petbridge. A plugin of OpenCode's terminal interface, which alone knows what
// conversation is on screen. With no hub it does nothing.
import { createEffect, createRoot } from "solid-js";
import { shownChoices } from "./choices.mjs";
import { TAKEN, callIn, refused } from "./hub.mjs";
import { relay } from "./relay.mjs";

const LOADED = Symbol.for("petbridge.channel");
const EVENTS = ["session.status", "permission.asked", "permission.replied"];
EVENTS.push("question.asked", "question.replied", "question.rejected");
// A first prompt waits for the project to be set up. The hub waits 30 s.
const RECEIPT_MS = 25000;

function start(api) {
  // A placeholder id for the conversation that the home screen will open. Matches petbridge.js.
  const home = `home-${process.ppid}-${process.pid}`;
  let conversation;
  // The open requests, by id, and the state, as last reported to the hub.
  let told = { requests: new Map() };
  let looking = Promise.resolve();

  // A subagent is a session with a parent.
  function rootOf(id) {
    const parent = api.state.session.get(id)?.parentID;
    return parent ? rootOf(parent) : id;
  }

  function followRoute() {
    const { name, params } = api.route.current;
    // `--continue` passes through a session that does not exist.
    const session = name === "session" && api.state.session.get(params.sessionID);
    const shown = session ? rootOf(session.id) : name === "home" ? home : conversation;
    if (shown === conversation) return;
    conversation = shown;
    const cwd = api.state.path.directory;
    relay("@SOURCE@", "session.created", { session_id: shown, cwd, predecessor: home });
    if (tell) tell();
  }

  async function look() {
    const { permission, question, session } = api.client;
    const found = await Promise.all([permission.list(), question.list(), session.status()]);
    const [permissions, questions, statuses] = found.map(({ data }) => data);
    const isOurs = (id) => rootOf(id) === conversation;
    const requests = [...permissions, ...questions].filter(({ sessionID }) => isOurs(sessionID));
    const busy = Object.keys(statuses).some((id) => isOurs(id) && statuses[id].type !== "idle");
    // OpenCode may still list a request whose turn was interrupted.
    if (!busy) return { state: "idle", requests: new Map() };
    const state = requests.length ? "waiting" : "working";
    return { state, requests: new Map(requests.map((request) => [request.id, request])) };
  }

  function asNews({ id, sessionID, permission, patterns, metadata, questions }) {
    const payload = {
      session_id: conversation,
      agent_id: sessionID === conversation ? undefined : sessionID,
      cwd: api.state.path.directory,
      request_id: id,
      tool_name: permission,
      tool_input: { patterns, ...metadata },
      questions,
    };
    return { type: "request", id, event: questions ? "question.asked" : "permission.asked", payload };
  }

  // Reports to the hub what has changed, or everything if `all` is set.
  function report(all) {
    looking = looking
      .then(async () => {
        const before = all ? { requests: new Map() } : told;
        const { state, requests } = (told = await look());
        const closed = [...before.requests.keys()].filter((id) => !requests.has(id));
        const opened = [...requests.values()].filter(({ id }) => !before.requests.has(id));
        const news = [...closed.map((id) => ({ type: "closed", id })), ...opened.map(asNews)];
        if (state !== before.state) news.push({ type: "state", state, evidence: state });
        if (news.length) await tell(...news);
      })
      .catch(() => {});
    return looking;
  }

  // Resolves to the id of the message that carries this delivery, once its turn has begun.
  function receipt(delivery, sessionID) {
    return new Promise((resolve) => {
      let message;
      const end = () => {
        stops.forEach((stop) => stop());
        resolve(message);
      };
      const stops = [
        api.event.on("message.part.updated", ({ properties: { part } }) => {
          if (part.metadata?.petbridge === delivery) message = part.messageID;
        }),
        api.event.on("session.status", ({ properties }) => {
          if (message && properties.sessionID === sessionID) end();
        }),
      ];
      setTimeout(end, RECEIPT_MS).unref();
    });
  }

  async function deliver({ delivery, text }) {
    const [target, choices, { state }] = [conversation, await shownChoices(api), await look()];
    if (state !== "idle" || target !== conversation) {
      return refused("a turn has just begun", { later: true });
    }
    const { session } = api.client;
    const last = target === home ? undefined : api.state.session.get(target)?.agent;
    if (!choices && !last) return refused("its input box does not say which agent to use");
    const sessionID = target === home ? (await session.create({})).data?.id : target;
    if (!sessionID) return refused("it would not open a conversation");
    const began = receipt(delivery, sessionID);
    const parts = [{ type: "text", text, metadata: { petbridge: delivery } }];
    const sent = await session.promptAsync({ sessionID, parts, ...(choices ?? { agent: last }) });
    if (sent.error) return refused("it would not take the text");
    if (target === home) api.route.navigate("session", { sessionID });
    const turn = await began;
    await report();
    return turn ? { ...TAKEN, turn } : { outcome: "uncertain", cause: "no turn began" };
  }

  async function interrupt() {
    if ((await look()).state === "idle") return refused("no turn is running");
    const { error } = await api.client.session.abort({ sessionID: conversation });
    return error ? refused("it would not end the turn") : TAKEN;
  }

  async function answer({ request: requestID, answer: { verdict, reason, choices = [] } }) {
    const { permission, question } = api.client;
    const allowed = verdict === "allow";
    let sent;
    if (!told.requests.get(requestID)?.questions) {
      const reply = allowed ? "once" : "reject";
      sent = await permission.reply({ requestID, reply, message: reason || undefined });
    } else if (allowed) sent = await question.reply({ requestID, answers: choices });
    else sent = await question.reject({ requestID });
    return sent.error ? refused("it has been answered already") : TAKEN;
  }

  async function probe() {
    await look();
    await report(true);
    return TAKEN;
  }

  let tell;
  createRoot((dispose) => {
    createEffect(followRoute);
    api.lifecycle.onDispose(dispose);
  });
  const about = () => ({ source: "@SOURCE@", channel: "plugin", conversation });
  tell = callIn(about, { probe, deliver, interrupt, answer }, api.lifecycle.signal);
  for (const event of EVENTS) api.event.on(event, () => report());
}

export default {
  id: "petbridge",
  tui: async (api) => {
    // A petbridge session loads its own copy of this plugin, beside any from `agent add`. Run one.
    if (globalThis[LOADED] || process.env.PET_BRIDGE_URL || process.env.PETBRIDGE_TASK) return;
    globalThis[LOADED] = true;
    api.lifecycle.onDispose(() => delete globalThis[LOADED]);
    start(api);
  },
};
