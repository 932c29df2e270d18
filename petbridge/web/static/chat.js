// An agent's conversation: its turns, its requests, the prompts that wait, and a box for the next.

import { moving } from "./aim.js";
import { Refused, explain, get, post, randomId } from "./api.js";
import { KeyedList, byId, h, merged, prose, redraw } from "./dom.js";
import { Draft } from "./draft.js";
import { agentPath, isLinked, isTask, model, stateOf, subjectOf } from "./model.js";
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

const draft = new Draft(byId("composer"), {
  // The hub counts bytes, so it may refuse a shorter one.
  limit: 256 * 1024,
  newId: () => randomId(20),
  // By its id, so that no later agent of the same name gets it.
  addressOf: () => ({ path: agentPath(agent.id ? { ...agent, left: true, name: isLinked(agent) ? agent.name : agent.id } : agent, "prompts"), wishes: wishes(), files: chosenFiles().length }),
  async send(text, id, to) {
    const isShown = agent && draft.box.value === text;
    const files = await Promise.all((isShown ? chosenFiles() : []).map(encoded));
    if (files.length < to.files) throw new Refused(400, "Not sent: choose its files again.");
    await post(to.path, { text, id, files, ...to.wishes }, files.length ? UPLOAD_MS : undefined);
    if (isShown) showWishes(false);
    scroller.scrollTop = scroller.scrollHeight;
    refresh();
  },
});

export const chatTab = {
  fits: () => true,
  enter(entered) {
    agent = entered;
    chat = { turns: [], queued: [], count: Math.min(Math.max(PAGE, Number(place().back) || 0), MOST_TURNS), note: "Reading…", sought: place().turn };
    requests.clear();
    draft.open(agent);
    showWishes(false);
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

const chosenFiles = () => (byId("wishes").hidden ? [] : [...fields.files.files]);

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const onload = ({ target }) => resolve({ name: file.name, data: target.result.slice(target.result.lastIndexOf(",") + 1) });
    const onerror = () => reject(new Refused(400, `Not sent: ${file.name} cannot be read.`));
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(file);
  });

function wishes() {
  const at = fields.at.value && new Date(fields.at.value).toISOString();
  return byId("wishes").hidden ? {} : { after: fields.after.value, at, check: fields.check.checked };
}

function showWishes(isShown) {
  byId("wishes").hidden = !isShown;
  byId("more-wishes").ariaExpanded = `${isShown}`;
  const others = [...model.agents.values()].filter((each) => each.id && each.host === agent?.host && each.key !== agent.key);
  fields.after.replaceChildren(h("option"), ...others.map(({ name }) => h("option", {}, name)));
  [fields.at.value, fields.files.value, fields.check.checked] = ["", "", false];
}

byId("more-wishes").addEventListener("click", () => showWishes(byId("wishes").hidden));
byId("release").addEventListener("click", () => post(agentPath(agent, "release")).then(refresh, toastError));
byId("earlier").addEventListener("click", () => {
  Object.assign(chat, { count: Math.min(chat.count * 3, MOST_TURNS), keepsPlace: true });
  refresh();
});
