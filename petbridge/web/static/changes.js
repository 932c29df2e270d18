// What a task, or an agent in a worktree, has changed, and merging it.

import { explain, get, post } from "./api.js";
import { byId, h, prose } from "./dom.js";
import { visible } from "./markdown.js";
import { agentPath, isLinked, isTask, model, taskPath } from "./model.js";

const SLOW_MS = 120_000;
// Longer files start folded, and are only drawn when opened.
const OPEN_LINES = 300;
const OPEN_FILES = 12;
const LINE_KINDS = { "+": "div.added", "-": "div.removed", "@": "div.hunk" };

const [files, button] = ["changed-files", "merge"].map(byId);
let agent = null;

const path = (part) => (isTask(agent) ? taskPath(agent, `/${part}`) : agentPath(agent, part));
const say = (words) => byId("changes-note").replaceChildren(...prose(words));
const counted = (items) => (items.length === 1 ? "1 file" : `${items.length} files`);

export const changesTab = {
  // It stays while it is open, to say how a merge went. Another host's worktrees are not known here.
  fits: (shown) =>
    isTask(shown) || model.worktrees.has(shown.name) || shown.key === agent?.key || isLinked(shown),
  enter(entered) {
    agent = entered;
    files.replaceChildren();
    button.hidden = true;
    say("Reading…");
    read();
  },
  show(shown) {
    const moved = shown.state !== agent.state && !shown.left;
    agent = shown;
    if (moved && !button.disabled) read();
  },
  leave: () => (agent = null),
};

async function read() {
  const { key } = agent;
  const { diff, error } = await get(path("diff")).catch((error) => ({ error }));
  if (key !== agent?.key) return;
  if (error) return say(explain(error));
  files.replaceChildren(...diff.patch.split(/^(?=diff --git )/m).filter(Boolean).map(fileSection));
  button.hidden = !diff.files.length;
  const cut = diff.truncated ? " The patch is too long to show whole." : "";
  const ignored = diff.ignored.length ? ` Ignored by git, and not merged: ${visible(diff.ignored.join(", "))}.` : "";
  say(diff.files.length ? `${counted(diff.files)} changed.${cut}${ignored}` : "Nothing has changed.");
}

function fileSection(patch, place) {
  const lines = visible(patch).trimEnd().split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@"));
  // With no hunk, as for a binary file or a change of mode, the header is all there is.
  const body = lines.slice(start < 0 ? 1 : start);
  const count = (mark) => body.filter((line) => line[0] === mark).length;
  const name = / "?b\/(.*?)"?$/.exec(lines[0])?.[1] ?? lines[0];
  const patchLines = h("div.patch");
  const toggle = () => {
    if (patchLines.firstChild) return;
    for (const line of body) patchLines.append(h(LINE_KINDS[line[0]] ?? "div", {}, line));
  };
  return h(
    "details.file",
    { toggle, open: place < OPEN_FILES && body.length <= OPEN_LINES && "open" },
    h("summary", {}, h("bdi", {}, name), h("ins", {}, `+${count("+")}`), h("del", {}, `−${count("-")}`)),
    patchLines,
  );
}

button.addEventListener("click", async () => {
  const { key, name } = agent;
  // Its folder is about to be removed.
  const stop = !isTask(agent) && !agent.left && agentPath(agent, "stop");
  const merge = isTask(agent) ? path("merge") : agentPath({ ...agent, left: true }, "merge");
  const what = stop ? `Stop ${name}, merge its work` : `Merge the work of ${name}`;
  if (!confirm(`${what} into its project, and remove its worktree?`)) return;
  button.disabled = true;
  let words;
  try {
    if (stop) await post(stop, {}, SLOW_MS);
    const reply = await post(merge, {}, SLOW_MS);
    const { files: merged, workspace, kept } = reply.merged ?? reply;
    words = `Merged ${counted(merged)} into ${workspace}, uncommitted.`;
    if (kept) words += " The worktree is kept, since it has files that git ignores.";
    if (key === agent?.key) button.hidden = true;
  } catch (error) {
    words = explain(error);
  }
  button.disabled = false;
  if (key === agent?.key) say(words);
});
