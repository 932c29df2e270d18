// Written by petbridge. Calls in to the hub by long poll, as docs/channels.md describes.
import { connect } from "node:net";

const SOCKET = "@SCRIPT@".replace(/hook\.sh$/, "hub.sock");
// The hub answers a poll within 25 s.
const TIMEOUT_MS = 40000;
const RETRY_MS = { first: 100, longest: 1000 };
const REMEMBERED = 100;

export const TAKEN = { outcome: "taken" };
export const refused = (cause, more) => ({ outcome: "refused", cause, ...more });

// Not `fetch`, which would obey the user's proxy settings. No call keeps the agent from exiting.
function post(route, fields) {
  return new Promise((resolve, reject) => {
    const body = JSON.stringify(fields);
    const socket = connect(SOCKET).unref();
    const chunks = [];
    socket.setTimeout(TIMEOUT_MS, () => socket.destroy());
    socket.on("error", reject).on("data", (chunk) => chunks.push(chunk));
    socket.on("close", () => {
      const [head, reply] = Buffer.concat(chunks).toString().split("\r\n\r\n");
      if (/^HTTP\/\S+ 2/.test(head)) resolve(reply);
      else reject(new Error("The hub did not take the call"));
    });
    socket.write(
      `POST /channels/${route} HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\n` +
        `Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
    );
  });
}

// Starts polling the hub, and returns `tell`, which sends it news. `about` returns the source,
// channel and conversation. `can` maps each supported command to a function returning its outcome.
export function callIn(about, can, signal) {
  const since = Date.now();
  const instance = `${since}-${Math.random().toString(36).slice(2)}`;
  const caller = () => ({ ...about(), instance, since });
  // The outcome of each recent delivery, in case the hub was killed before it got the result.
  const outcomes = new Map();
  let telling = Promise.resolve();

  // Sends one call at a time, so that the hub gets the news in the order that it happened.
  function tell(...news) {
    telling = telling.then(() => post("tell", { ...caller(), news })).catch(() => {});
    return telling;
  }

  async function obey(command) {
    if (signal.aborted) return refused("it has left that conversation", { later: true });
    if (command.do === "recall") return outcomes.get(command.delivery) ?? refused("it never arrived");
    if (!can[command.do]) return refused("the plugin is older than the hub", { fix: "Restart the agent." });
    const outcome = can[command.do](command);
    if (command.do === "deliver") outcomes.set(command.delivery, outcome);
    if (outcomes.size > REMEMBERED) outcomes.delete(outcomes.keys().next().value);
    return outcome;
  }

  async function carryOut(command) {
    // The error's message is left out, since it may quote a prompt.
    const failed = () => ({ outcome: "uncertain", cause: "the plugin failed" });
    tell({ type: "result", id: command.id, ...(await obey(command).catch(failed)) });
  }

  async function keepPolling() {
    let pause = RETRY_MS.first;
    while (!signal.aborted) {
      try {
        JSON.parse(await post("poll", caller())).commands.forEach(carryOut);
        pause = RETRY_MS.first;
      } catch {
        await new Promise((resolve) => setTimeout(resolve, pause).unref());
        pause = Math.min(2 * pause, RETRY_MS.longest);
      }
    }
  }

  keepPolling();
  return tell;
}
