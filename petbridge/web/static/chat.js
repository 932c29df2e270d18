// An agent's conversation: its turns, its requests, the prompts that wait, and a box for the next.

import { moving } from "./aim.js";
import { Refused, explain, get, post, randomId } from "./api.js";
import { KeyedList, byId, h, merged, prose, redraw } from "./dom.js";
import { Draft, Withdrawn } from "./draft.js";
import { agentPath, isTask, model, stateOf, subjectOf } from "./model.js";
import { place } from "./place.js";
import { RequestList } from "./requests.js";
import { toastError } from "./toast.js";
import { promptBubble, turnParts } from "./turns.js";

const PAGE = 5;
const MOST_TURNS = 5000;
// A transcript grows with no event on the stream.
const BUSY_MS = 1500;
const RESTING_MS = 10_000;
const UPLOAD_MS = 120_000;

const scroller = byId("conversation");
const turnList = new KeyedList(byId("turns"));
const queueList = new KeyedList(byId("queued"));
const requests = new RequestList(byId("own-requests"));

let agent = null;
// What was last read. A new object for each agent, so that a late reply for another is dropped.
let chat;
let timer;

// By prompt id, the files that were chosen when Send was pressed. A reload loses them.
const attached = new Map();

const draft = new Draft(byId("composer"), {
  // The hub counts bytes, so it may refuse a shorter one.
  limit: 256 * 1024,
  newId: () => randomId(20),
  options: { read: readWishes, show: showWishes },
  addressOf(id) {
    attached.set(id, [...fields.files.files]);
    const wishes = readWishes();
    if (wishes?.at) wishes.at = new Date(wishes.at).toISOString();
    // By its id, so that no later agent of the same name gets it.
    const path = agentPath(agent.id ? { ...agent, left: true, name: agent.id } : agent, "prompts");
    return { path, wishes, files: attached.get(id).length };
  },
  async send(text, id, to) {
    const files = await Promise.all((attached.get(id) ?? []).map(encoded));
    if (files.length < to.files) await confirmTaken(to.path, id);
    else {
      const { prompt } = await post(to.path, { text, id, files, ...to.wishes }, files.length ? UPLOAD_MS : undefined);
      if (prompt.stage === "withdrawn") throw new Withdrawn();
    }
    attached.delete(id);
    scroller.scrollTop = scroller.scrollHeight;
    refresh();
  },
});

/** For a prompt that cannot be sent again, since its files are gone. Throws unless the hub has it. */
async function confirmTaken(path, id) {
  if ((await get(path)).prompts.some((each) => each.id === id)) return;
  const { outcome, message } = await get(`${path}/${id}`).catch((error) => {
    throw error.status === 404 ? new Refused(404, "Not sent: choose its files again.") : error;
  });
  if (outcome === "withdrawn") throw new Withdrawn();
  // It is in no queue, so the message can only say that its host cannot be asked.
  if (outcome === "pending" && message) throw new Refused(503, message);
}

export const chatTab = {
  fits: () => true,
  enter(entered) {
    agent = entered;
    chat = { turns: [], queued: [], count: Math.min(Math.max(PAGE, Number(place().back) || 0), MOST_TURNS), note: "Reading…", sought: place().turn };
    requests.clear();
    draft.open(agent);
    refresh();
  },
  show(shown) {
    if (shown.state !== agent.state || shown.moment !== agent.moment) refresh();
    agent = shown;
    draw();
  },
  leave() {
    agent = null;
    clearTimeout(timer);
  },
};

const refresh = merged(async () => {
  if (!agent) return;
  const mine = chat;
  if (!document.hidden) await read(agent, mine);
  if (!agent || mine !== chat) return;
  moving(draw);
  clearTimeout(timer);
  const busy = agent.state === "working" || chat.queued.length;
  timer = setTimeout(refresh, busy ? BUSY_MS : RESTING_MS);
}, 0);

async function read(agent, into) {
  const results = [...model.unread.values()].filter(
    (unread) => subjectOf(unread) === agent.key && stateOf(unread) !== "waiting",
  );
  try {
    // The queue first: a prompt that is delivered meanwhile is then in one list or both.
    if (!isTask(agent)) into.queued = (await get(agentPath(agent, "prompts"))).prompts;
    into.turns = (await get(agentPath(agent, `turns?count=${into.count}`))).turns;
    into.note = into.turns.length ? "" : "Nothing has been said yet.";
    // The result that they tell of is now on show.
    if (results.length && into === chat) await post("notifications/ack", { ids: results.map(({ id }) => id) });
  } catch (error) {
    into.note = explain(error);
  }
}

function draw() {
  // Follow the end, but never move a request that the person may be aiming at.
  const atEnd = scroller.scrollTop + scroller.clientHeight >= scroller.scrollHeight - 40;
  const follows = !chat.placed || (atEnd && !requests.element.childElementCount);
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  const grewAbove = chat.turns[0]?.id !== chat.firstId;
  byId("earlier").hidden = chat.turns.length < chat.count || chat.count >= MOST_TURNS;
  redraw(byId("chat-note"), chat.note, () => prose(chat.note));
  turnList.show(chat.turns.map(turnItem));
  requests.show([...model.requests.values()].filter((request) => request.agent === agent.key));
  queueList.show(chat.queued.map(queuedItem));
  byId("release").hidden = !chat.queued.some(({ fix }) => fix.includes("--release"));
  byId("composer").hidden = Boolean(agent.left);
  byId("more-wishes").hidden = isTask(agent);
  if (follows) scroller.scrollTop = scroller.scrollHeight;
  else if (grewAbove && chat.keepsPlace) scroller.scrollTop = scroller.scrollHeight - fromEnd;
  const sought = byId("turns").children[chat.turns.findIndex(({ id }) => id === chat.sought)];
  if (sought) {
    sought.classList.add("sought");
    sought.scrollIntoView({ block: "start" });
    chat.sought = null;
  }
  chat.keepsPlace &&= !grewAbove;
  chat.firstId = chat.turns[0]?.id;
  chat.placed ||= chat.note !== "Reading…";
}

const turnItem = (turn, index) => ({
  key: turn.id || index,
  create: () => h("article.turn"),
  update: (element) => redraw(element, turn, () => turnParts(turn, element.querySelector("details")?.open)),
});

function queuedItem({ id, text, stage, held, fix }) {
  const withdraw = () => post(agentPath(agent, `prompts/${id}/withdraw`)).then(refresh, toastError);
  const isOnItsWay = stage === "sent" && !agent.left;
  const words = isOnItsWay ? "On its way." : [held ? `Queued: ${held}.` : "Queued.", fix.includes("--release") ? "" : fix].join(" ");
  return {
    key: id,
    create: () =>
      h(
        "article.turn.queued",
        {},
        promptBubble(text),
        h("div.actions", {}, h("span.aside-note"), h("button.quiet", { click: withdraw, "data-aim": "true" }, "Withdraw")),
      ),
    update(element) {
      redraw(element.querySelector(".aside-note"), words, () => prose(words));
      element.querySelector("button").hidden = isOnItsWay;
    },
  };
}

const fields = byId("composer").elements;

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const onload = ({ target }) => resolve({ name: file.name, data: target.result.slice(target.result.lastIndexOf(",") + 1) });
    const onerror = () => reject(new Refused(400, `Not sent: ${file.name} cannot be read.`));
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(file);
  });

/** Nothing while they are closed. */
function readWishes() {
  return byId("wishes").hidden ? undefined : { after: fields.after.value, at: fields.at.value, check: fields.check.checked };
}

function showWishes(wishes) {
  const { after = "", at = "", check = false } = wishes ?? {};
  byId("wishes").hidden = !wishes;
  byId("more-wishes").ariaExpanded = `${Boolean(wishes)}`;
  const others = [...model.agents.values()].filter((each) => each.id && each.host === agent?.host && each.key !== agent.key);
  // One that has left stays chosen, so that the prompt does not run at once.
  const names = new Set(["", ...others.map(({ name }) => name), after]);
  fields.after.replaceChildren(...[...names].map((name) => h("option", {}, name)));
  [fields.after.value, fields.at.value, fields.files.value, fields.check.checked] = [after, at, "", check];
}

byId("wishes").addEventListener("input", () => draft.save());
byId("more-wishes").addEventListener("click", () => {
  showWishes(byId("wishes").hidden ? {} : undefined);
  draft.save();
});
byId("release").addEventListener("click", () => post(agentPath(agent, "release")).then(refresh, toastError));
byId("earlier").addEventListener("click", () => {
  Object.assign(chat, { count: Math.min(chat.count * 3, MOST_TURNS), keepsPlace: true });
  refresh();
});
