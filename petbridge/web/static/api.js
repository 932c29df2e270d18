// Talking to the hub. Paths are relative, so that a proxy may serve the pages under a prefix.

const TOKEN_KEY = "petbridge.token";
// The hub sends a keep-alive every 15 s.
const SILENCE_MS = 40_000;
const CALL_MS = 20_000;
const LONGEST_RETRY_MS = 4_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (secret) => localStorage.setItem(TOKEN_KEY, secret),
  forget: () => localStorage.removeItem(TOKEN_KEY),
};

// For a viewer that cannot sign in, such as a streaming program's browser source.
const tokenInAddress = new URLSearchParams(location.search).get("token");

let skew = 0;

/** The hub's time, which a phone's clock may not share. */
export const now = () => Date.now() + skew;

export async function request(path, { body, signal = AbortSignal.timeout(CALL_MS) } = {}) {
  const secret = token.get() ?? tokenInAddress;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: secret ? { authorization: `Bearer ${secret}` } : {},
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal,
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Refused(response.status, refusal.message ?? `The hub said ${response.status}.`);
}

export const get = async (path) => (await request(path)).json();
export const post = async (path, body = {}) => (await request(path, { body })).json();

export const explain = (error) =>
  error instanceof Refused ? error.message : "The hub did not answer.";

/**
 * Read a stream of server-sent events for ever, and return a function that starts it afresh.
 * Not EventSource, which cannot send a header. `onLost` is told whether signing in would help.
 */
export function follow(path, onEvent, onLost) {
  let attempt;

  async function connect(delay) {
    attempt?.abort();
    const mine = (attempt = new AbortController());
    const secret = token.get();
    let locked = false;
    try {
      for await (const [name, data] of events(path(), mine)) {
        delay = 0;
        onEvent(name, data);
      }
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
    const next = Math.min(delay * 2 || 250, LONGEST_RETRY_MS);
    setTimeout(() => attempt === mine && connect(next), next);
  }

  addEventListener("storage", () => connect(0));
  addEventListener("online", () => connect(0));
  connect(0);
  return () => connect(0);
}

async function* events(path, controller) {
  let watchdog = setTimeout(() => controller.abort(), SILENCE_MS);
  try {
    const response = await request(path, { signal: controller.signal });
    // The header counts whole seconds, so a small difference says nothing.
    const ahead = Date.parse(response.headers.get("date")) - Date.now();
    skew = Math.abs(ahead) > 5_000 ? ahead : 0;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk; !(chunk = await reader.read()).done; ) {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => controller.abort(), SILENCE_MS);
      const frames = (unfinished + chunk.value).split("\n\n");
      unfinished = frames.pop();
      for (const frame of frames) {
        // Not `.`, which stops at U+2028: JSON leaves that character as it is.
        const found = /(?:^|\n)event: (\w+)\ndata: ([^\n]*)/.exec(frame);
        if (found) yield [found[1], JSON.parse(found[2])];
      }
    }
  } finally {
    clearTimeout(watchdog);
  }
}
