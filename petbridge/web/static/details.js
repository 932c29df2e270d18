// The facts about an agent, and its inbox.

import { Refused, get, now, post, randomId } from "./api.js";
import { byId, h, merged, prose, redraw, setText } from "./dom.js";
import { Draft } from "./draft.js";
import { agentPath, amount, holdsMail, isReachable, isTask, model, saying } from "./model.js";
import { axis, showTimeline } from "./timeline.js";
import { toastError } from "./toast.js";
import { USAGE, known } from "./usage.js";

const TURNS = 10;
const COUNTS = { input: "input", output: "output", cacheRead: "cache read", cacheWrite: "cache write" };

const busy = byId("busy");
const strip = h("span.timeline");
byId("panel-timeline").append(strip, axis());

let agent;
let shownStatus;
// The rows of tokens. A new object for each agent, so that a late reply for another is dropped.
let spending;

const sessionPath = ({ session }, part) => `sessions/${encodeURIComponent(session)}/${part}`;

const mailDraft = new Draft(byId("mail-form"), {
  limit: 10_000,
  newId: () => `${Math.round(now())}-${randomId(6)}.md`,
  addressOf: () => agent.id || agent.key,
  async send(body, filename, to) {
    // A session's name can pass to another agent, so each try looks it up in a list that is current.
    if (model.link !== "live") throw new Error("The list of agents may be out of date.");
    const addressee = [...model.agents.values()].find(({ id, key, session }) => session && (id || key) === to);
    if (!addressee) throw new Refused(404, "Its agent has ended, so the page has stopped trying.");
    await post(sessionPath(addressee, "messages"), { body, filename });
    return "Sent.";
  },
});

export const detailsTab = {
  fits: () => true,
  enter(entered) {
    mailDraft.open(entered);
    shownStatus = null;
    spending = { rows: [] };
  },
  show(shown) {
    agent = shown;
    byId("panel-timeline").hidden = Boolean(agent.left);
    if (!agent.left) showTimeline(strip, agent);
    drawFacts();
    if (spending.asOf !== (spending.asOf = `${agent.state} ${agent.moment}`)) readSpending();
    redraw(byId("panel-note"), advice(), () => prose(advice()));
    byId("mail-form").hidden = !(isReachable(agent) && agent.session && !agent.left);
    setText(byId("held"), agent.mail?.held ? `Its mail is held: ${agent.mail.held}.` : "");
    // Only on a change, or the switch would spring back until the hub has caught up with it.
    if (shownStatus !== (shownStatus = agent.mail?.status)) busy.checked = holdsMail(shownStatus);
  },
};

function drawFacts() {
  const rows = [...facts(agent), ...spending.rows].filter(([, value]) => value);
  redraw(byId("panel-facts"), rows, () =>
    rows.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, ...(name === "Pull request" ? linked(value) : [value]))]),
  );
}

const readSpending = merged(async () => {
  if (!isReachable(agent) || isTask(agent)) return;
  const mine = spending;
  // Chat says why a conversation cannot be read.
  const { turns } = await get(agentPath(agent, `turns?count=${TURNS}`)).catch(() => ({ turns: [] }));
  mine.rows = turns.toReversed().map(({ number, tokens = {} }) => [number ? `Turn ${number}` : "Turn", spelledOut(tokens)]);
  drawFacts();
}, 0);

function spelledOut(byModel) {
  const total = (kind) => Object.values(byModel).reduce((sum, counts) => sum + (counts[kind] ?? 0), 0);
  const parts = Object.keys(COUNTS).filter(total).map((kind) => `${total(kind).toLocaleString("en")} ${COUNTS[kind]}`);
  return parts.length ? `Tokens: ${parts.join(", ")}` : "";
}

const facts = ({ key, tool, workspace, project, branch, source, host, session, usage, mail, changes, conflicts = [], pullRequest, held }) => [
  ["Title", model.activity.get(key)?.title],
  [agent.state === "error" ? "Cause" : "Says", saying(agent)],
  [agent.state === "working" ? "Doing" : "Last action", model.activity.get(key)?.action || tool],
  ["Project", project || workspace],
  ["Branch", branch],
  ["Worktree", project && workspace],
  ["Changes", amount(changes)],
  ["Conflicts", conflicts.map(({ name, files }) => `${name}: ${files.join(", ")}`).join("; ")],
  ["Pull request", pullRequest && `${pullRequest.url} · ${pullRequest.state}${pullRequest.checks && ` · checks ${pullRequest.checks}`}`],
  ["Held", held],
  ["Program", source],
  ["Host", host],
  ["Session", session],
  ["Usage", known(usage).map((kind) => `${USAGE[kind][1]} ${Math.round(usage[kind])}%`).join(" · ")],
  ["Inbox", mail && `${mail.inbox} · ${mail.status} · ${mail.unread} unread`],
  ["Unconfirmed", mail?.unconfirmed && `${mail.unconfirmed} announced, with no sign that it heard`],
];

/** The hub passes on only an http or https address. */
function linked(text) {
  const [href, ...rest] = text.split(" ");
  return [h("a", { href, target: "_blank", rel: "noreferrer" }, href), ` ${rest.join(" ")}`];
}

function advice() {
  if (!model.operator) return "To read it and work with it, sign in with `petbridge open`.";
  const elsewhere = agent.key.startsWith("fleet:") && !isReachable(agent);
  return elsewhere ? `To reach it, open the dashboard of ${agent.host}.` : "";
}

busy.addEventListener("change", async () => {
  const wanted = busy.checked;
  try {
    await post(sessionPath(agent, "status"), { status: wanted ? "busy" : "available" });
  } catch (error) {
    busy.checked = !wanted;
    toastError(error);
  }
});
