// A stand-in for Claude Code and the hub, around the real mod. Time passes only when a test says so.
import { readFileSync } from "node:fs";

const source = readFileSync(new URL("../../hooks/plugins/claude-code/hooks/mod.js", import.meta.url));
const { register } = await import(`data:text/javascript;base64,${source.toString("base64")}`);
const handlers = new Map();
register((event, ...rest) => handlers.set(event, rest.at(-1)));

// The news of each call that the hub has answered.
export const told = [];
// A test replaces these to make the hub or Claude Code slow.
export const steps = { tell: async () => {}, submit: async () => {} };
const sleepers = [];
let answerPoll;

async function fetch(url, { body }) {
  let reply = {};
  if (url.endsWith("/poll")) reply = await new Promise((resolve) => (answerPoll = resolve));
  else await steps.tell().then(() => told.push(JSON.parse(body).news));
  return { ok: true, text: JSON.stringify(reply) };
}

const $ = {
  clock: { now: async () => 0, sleep: () => new Promise((wake) => sleepers.push(wake)) },
  env: { get: async (name) => ({ HOME: "/home/user" })[name] },
  fs: { write: async () => {} },
  http: { fetch },
  prompt: { submit: ({ text }) => steps.submit(text).then(() => ({ text })) },
  session: { id: async () => "conversation", info: async () => ({ state: { status: "idle" } }) },
};

// Resolves once the mod can do no more without time passing.
export const settle = () => new Promise(setImmediate);

// `beneath` is what Claude Code does when the mod passes the event on.
export const raise = (event, e, beneath = async () => ({})) => handlers.get(event)($, e, beneath);

export async function command(...commands) {
  answerPoll({ commands });
  await settle();
}

export async function passTime() {
  for (const wake of sleepers.splice(0)) wake();
  await settle();
}

await raise("session.start", { isInteractive: true });
await settle();
await command();
