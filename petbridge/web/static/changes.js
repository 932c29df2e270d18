// What an agent or a task has changed: all of it, what is new, or one turn. And what to do with it.

import { explain, get, post } from "./api.js";
import { Comments } from "./comments.js";
import { fileSection, filesOf } from "./diff.js";
import { byId, h, prose, setText } from "./dom.js";
import { followLanding, leaveLanding } from "./landing.js";
import { visible } from "./markdown.js";
import { agentPath, amount, isLinked, isTask, model, taskPath } from "./model.js";

// The hub has the limits for git and for a project's commands.
const SLOW_MS = 86_400_000;

const [files, part, view] = ["changed-files", "part", "changes-view"].map(byId);
let agent = null;
// What is on the screen. A merge or a landing is refused if the work is no longer that.
let shown = null;
let reading = 0;
let latest;

const route = (rest) => agentPath(agent, rest);
const say = (words) => byId("changes-note").replaceChildren(...prose(visible(words)));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const hasWorktree = () => isTask(agent) || Boolean(agent.branch || agent.project) || model.worktrees.has(agent.name);
const progressOf = ({ state, since, changes }) => JSON.stringify([state, since, changes]);
const wanted = () => (part.value === "new" ? { new: true } : part.value ? { turn: part.value } : {});

export const changesTab = {
  // It stays while it is open, to say how a merge went.
  fits: (each) =>
    Boolean(isTask(each) || each.changes || each.left || isLinked(each)) ||
    model.worktrees.has(each.name) ||
    each.key === agent?.key,
  enter(entered) {
    [agent, shown] = [entered, null];
    files.replaceChildren();
    part.replaceChildren(new Option("All changes", ""));
    say("Reading…");
    showButtons();
    read();
    if (hasWorktree()) followLanding((rest) => agentPath(entered, rest), read);
  },
  show(now) {
    const moved = progressOf(now) !== progressOf(agent);
    agent = now;
    if (moved && !now.left) read();
  },
  leave() {
    agent = null;
    leaveLanding();
  },
};

/** Resolves once what is on the screen is current, even if a later reading overtakes this one. */
async function read() {
  let awaited;
  for (latest = readOnce(); awaited !== latest; ) await (awaited = latest);
}

async function readOnce() {
  const mine = ++reading;
  const about = wanted();
  const optional = (rest) => (isTask(agent) ? {} : get(route(rest)).catch(() => ({})));
  try {
    const [{ diff }, { turns = [] }, { comments }] = await Promise.all([
      get(route(`diff?${new URLSearchParams(about)}`), SLOW_MS),
      optional("changes").then?.((reply) => (mine === reading && offerParts(reply.turns ?? []), reply)) ?? {},
      optional("comments"),
    ]);
    // A patch that was cut may end in the middle of a line.
    const parsed = await filesOf(diff.patch.slice(0, diff.patch.lastIndexOf("\n") + 1), diff.files.map(({ path }) => path));
    if (mine !== reading || !agent) return;
    const isSame = JSON.stringify([diff.before, diff.after]) === JSON.stringify([shown?.diff.before, shown?.diff.after]);
    if (!isSame) draw(diff, parsed, about, comments);
    Object.assign(shown, { diff, turns, isWhole: !part.value });
    if (shown.comments) shown.comments.kept = comments ?? [];
    shown.comments?.show();
    const notes = [
      diff.truncated && "The patch is too long to show whole.",
      diff.ignored.length && `A merge does not bring these: ${diff.ignored.join(", ")}.`,
      ...(agent.conflicts ?? []).map(({ name, files }) => `Conflicts with ${name} in ${files.join(", ")}.`),
      ...diff.notes,
    ];
    setText(byId("diff-notes"), visible(notes.filter(Boolean).join(" ")));
    const count = parsed.length + notShown(diff, parsed).length;
    if (!(isSame && shown.isTold) && view.ariaBusy !== "true") say(count ? `${counted(count, "file")} changed.` : "Nothing has changed.");
  } catch (error) {
    if (mine !== reading || !agent) return;
    shown = null;
    files.replaceChildren();
    say(explain(error));
  }
  showButtons();
}

/** The files that come after the end of a patch that was cut. */
function notShown(diff, parsed) {
  const inPatch = new Set(parsed.flatMap(({ path, oldPath }) => [path, oldPath]));
  return diff.truncated ? diff.files.filter(({ path }) => !inPatch.has(path)) : [];
}

function draw(diff, parsed, about, kept) {
  const elsewhere = h("div.loose-comments");
  const trees = { before: diff.before || null, after: diff.after || null };
  const comments =
    kept && new Comments({ agent, route: route("comments"), about: { ...about, ...trees }, kept, elsewhere, changed: showButtons });
  files.replaceChildren(elsewhere, ...parsed.map((file, index) => fileSection(file, index, comments?.attach)));
  for (const { path, change } of notShown(diff, parsed)) {
    files.append(h("p.not-shown", {}, h("bdi", {}, visible(path)), " ", h("span.tag", {}, `${change}, not shown`)));
  }
  shown = { diff, comments, turns: [] };
}

function offerParts(turns) {
  const label = ({ number, changes, undone }) =>
    [`Turn ${number}`, changes && (amount(changes) || "no changes"), undone && "undone"].filter(Boolean).join(" · ");
  const choices = [["", "All changes"], ["new", "New since review"], ...turns.toReversed().map((turn) => [`${turn.number}`, label(turn)])];
  const chosen = part.value;
  part.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  part.value = chosen;
}

function undoReport(did, { files, left, notes }) {
  const names = left.slice(0, 20).join(", ") + (left.length > 20 ? ` and ${left.length - 20} more` : "");
  const stay = left.length ? [`No checkpoint has the earlier version of these, so they stay: ${names}.`] : [];
  return [`${did} ${counted(files.length, "file")}.`, ...stay, ...notes].join(" ");
}

const ACTIONS = {
  undo: {
    fits: ({ turns }) => turns.some(({ changes, undone }) => changes?.files && !undone),
    async act() {
      const to = Number(part.value) ? Number(part.value) - 1 : null;
      const which = to === null ? "its last turn that changed files" : `turn ${to + 1}, and all after it`;
      if (!confirm(`Take back what ${agent.name} changed in ${which}? You can redo it.`)) return;
      const done = await post(route("undo"), { to }, SLOW_MS);
      return `${undoReport("Undid", done)} Commits and ignored files stay as they are.`;
    },
  },
  redo: {
    fits: ({ turns }) => turns.some(({ undone }) => undone),
    act: async () => undoReport("Redid", await post(route("undo"), { redo: true }, SLOW_MS)),
  },
  "send-review": {
    fits: ({ comments }) => comments?.kept.length,
    async act({ diff }) {
      const { sent } = await post(route("review"), { through: diff.through });
      part.value = "new";
      return `Sent ${counted(sent, "comment")}.`;
    },
  },
  reviewed: {
    fits: ({ comments, turns }) => !comments?.kept.length && turns.some((t) => t.changes?.files && !t.reviewed),
    act: ({ diff }) => post(route("review"), { send: false, through: diff.through }).then(() => "Marked as reviewed."),
  },
  "second-opinion": {
    fits: ({ comments, diff }) => comments && diff.files.length,
    async act({ comments }) {
      const by = prompt("Which vendor is to read this diff?", agent.source === "codex" ? "claude" : "codex");
      if (!by) return;
      say(`${by} is reading…`);
      const before = comments.kept.length;
      await comments.change({ by }, SLOW_MS);
      return `${by} has ${counted(comments.kept.length - before, "comment")}.`;
    },
  },
  merge: { fits: hasWholeWork, act: merge },
  land: { fits: hasWholeWork, act: ({ diff }) => land(diff, `Commit, check and land the work of ${agent.name}?`) },
  "pull-request": {
    fits: hasWholeWork,
    act: ({ diff }) => land(diff, `Push the work of ${agent.name}, and open a pull request?`, { pr: true }),
  },
  discard: {
    fits: () => hasWorktree() && (agent.left || isTask(agent)),
    act: () =>
      confirm(`Delete the worktree of ${agent.name}, with all its work that is not merged?`) &&
      post(route("discard"), { force: true }, SLOW_MS).then(() => "Discarded."),
  },
};

function hasWholeWork({ diff, isWhole }) {
  return hasWorktree() && isWhole && diff.files.length;
}

function land(diff, question, more) {
  const landed = agent;
  if (confirm(question)) followLanding((rest) => agentPath(landed, rest), read, { shown: diff.after, ...more });
}

async function merge({ diff }) {
  if (!confirm(`Merge the work of ${agent.name} into its project, uncommitted?`)) return;
  const reply = await post(isTask(agent) ? taskPath(agent, "/merge") : route("merge"), { shown: diff.after }, SLOW_MS);
  const done = reply.merged ?? reply;
  const kept = done.kept ? ` The worktree is kept: ${done.keptBecause ?? done.kept_because}.` : "";
  return `Merged ${counted(done.files.length, "file")} into ${done.workspace}${done.branch ? `, on ${done.branch}` : ""}, uncommitted.${kept}`;
}

function showButtons() {
  for (const [id, { fits }] of Object.entries(ACTIONS)) byId(id).hidden = !(agent && shown && fits(shown));
  setText(byId("send-review"), `Send ${counted(shown?.comments?.kept.length ?? 0, "comment")}`);
  part.hidden = part.options.length < 3;
}

for (const [id, { act }] of Object.entries(ACTIONS)) {
  byId(id).addEventListener("click", async () => {
    if (view.ariaBusy === "true") return;
    const { key } = agent;
    view.ariaBusy = "true";
    const words = await Promise.resolve(act(shown)).catch(explain);
    if (words && key === agent?.key) await read();
    view.ariaBusy = "false";
    if (!words || key !== agent?.key) return;
    say(words);
    if (shown) shown.isTold = true;
  });
}

part.addEventListener("change", () => {
  if (shown) shown.isTold = false;
  read();
});
