// Following one of the hub's event streams. It comes over a WebSocket, because a browser keeps
// only six plain connections to a server for all its tabs.

import { request, token, tokenInAddress } from "./api.js";

// The hub sends a keep-alive every 15 s.
const SILENCE_MS = 40_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4_000;
// Only \n ends a line. To `.` and `^`, so would U+2028, which JSON leaves as it is.
const EVENT = /(?:^|\n)event: (\w+)\ndata: ([^\n]*)/g;

/**
 * Follow `path()` for ever, and return a function that starts afresh.
 * `onLost` is told whether signing in would help. With `endsWithToken`, a page that is signed out
 * does not go on as one that only watches.
 */
export function follow(path, onEvent, onLost, { endsWithToken = false } = {}) {
  let attempt;
  let hadToken = false;

  async function connect(delay) {
    attempt?.abort();
    const mine = (attempt = new AbortController());
    const secret = token.get();
    if (endsWithToken && hadToken && !secret) return onLost(true);
    hadToken = Boolean(secret);
    let locked = false;
    try {
      await checkAccess(secret);
      await listen(path(), secret, mine.signal, (name, data) => {
        delay = 0;
        onEvent(name, data);
      });
    } catch (error) {
      locked = error.status === 401 || error.status === 403;
    }
    if (attempt !== mine) return;
    if (locked && secret) {
      // Revoked. Another tab may have stored a new one since.
      if (token.get() === secret) token.forget();
      return connect(0);
    }
    onLost(locked);
    if (locked) return;
    const next = Math.min(delay * 2 || FIRST_RETRY_MS, LONGEST_RETRY_MS);
    setTimeout(() => attempt === mine && connect(next), next);
  }

  addEventListener("storage", ({ key }) => key?.includes(".draft.") || connect(0));
  addEventListener("online", () => connect(0));
  connect(0);
  return () => connect(0);
}

/** A refused WebSocket does not say why, so a plain request asks first. */
const checkAccess = (secret) => request(secret ? "sign-in" : "state");

/** Resolves when the stream ends, falls silent or is aborted. */
function listen(path, secret, signal, onEvent) {
  signal.throwIfAborted();
  const url = new URL(path, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  if (!secret && tokenInAddress) url.searchParams.set("token", tokenInAddress);
  const socket = new WebSocket(url, secret ? ["petbridge", secret] : []);
  return new Promise((resolve) => {
    let watchdog = setTimeout(end, SILENCE_MS);
    function end() {
      clearTimeout(watchdog);
      socket.onmessage = null;
      socket.close();
      resolve();
    }
    socket.onclose = signal.onabort = end;
    socket.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_MS);
      for (const [, name, json] of data.matchAll(EVENT)) onEvent(name, JSON.parse(json));
    };
  });
}
