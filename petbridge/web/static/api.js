// Talking to the hub. Paths are relative, so that a proxy may serve the pages under a prefix.

const TOKEN_KEY = "petbridge.token";
const CALL_MS = 20_000;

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
export const tokenInAddress = new URLSearchParams(location.search).get("token");

let skew = 0;

/** The hub's time, which a phone's clock may not share. */
export const now = () => Date.now() + skew;

export async function request(path, { body, patience = CALL_MS } = {}) {
  const secret = token.get() ?? tokenInAddress;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: secret ? { authorization: `Bearer ${secret}` } : {},
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(patience),
  });
  // The header counts whole seconds, so a small difference says nothing.
  const ahead = Date.parse(response.headers.get("date")) - Date.now();
  skew = Math.abs(ahead) > 5_000 ? ahead : 0;
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Refused(response.status, refusal.message ?? `The hub said ${response.status}.`);
}

export const get = async (path, patience) => (await request(path, { patience })).json();
export const post = async (path, body = {}, patience) =>
  (await request(path, { body, patience })).json();

export const explain = (error) =>
  error instanceof Refused ? error.message : "The hub did not answer.";

/** Not `crypto.randomUUID`, which a page on plain HTTP does not have. */
export const randomId = (length) =>
  Array.from(crypto.getRandomValues(new Uint8Array(length)), (n) => (n % 32).toString(32)).join("");
