// Starting or resuming an agent, which may first have to make its worktree.

import { get, post, randomId } from "./api.js";
import { visible } from "./markdown.js";

// The hub has the limit for a project's setup.
const SLOW_MS = 86_400_000;
const POLL_MS = 30_000;

/** `say` gets each latest line of the worktree's setup. `host` is empty for the hub's own. */
export async function launch(path, asked, host, say) {
  const setupId = randomId(16);
  const route = `setups/${encodeURIComponent(host ? `${setupId}@${host}` : setupId)}/progress`;
  let waiting = true;
  const follow = async (after) => {
    const { lines, count, done } = await get(`${route}?after=${after}`, POLL_MS);
    if (waiting && lines.length) say(visible(lines.at(-1)));
    if (waiting && !done) await follow(count);
  };
  // The launch itself reports what is wrong.
  follow(0).catch(() => {});
  try {
    return await post(path, { ...asked, setupId }, SLOW_MS);
  } finally {
    waiting = false;
  }
}
