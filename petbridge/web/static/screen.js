// A session's live screen, and keys that are typed only on the screen that is shown.

import { unsettle } from "./aim.js";
import { explain, get, post } from "./api.js";
import { byId, h, prose, redraw } from "./dom.js";
import { kept, typed } from "./draft.js";
import { agentPath } from "./model.js";
import { terminalRows } from "./terminal.js";

const REFRESH_MS = 700;
// Label, name, and whether it only moves a choice.
const KEYS = [
  ["Esc", "escape"],
  ["Tab", "tab", true],
  ["←", "left", true],
  ["↑", "up", true],
  ["↓", "down", true],
  ["→", "right", true],
  ["Enter", "return"],
  ["⇧Tab", "shift+tab"],
  ["Ctrl-C", "ctrl+c"],
  ["1", "1"],
  ["2", "2"],
  ["3", "3"],
  ["Space", "space", true],
  ["⌫", "backspace", true],
];

const [terminal, bar, line, wrap] = ["screen", "key-bar", "key-text", "wrap"].map(byId);
let agent = null;
let shown = null;
let timer;
// Rises with each press, so that a screen which was asked for before it is not shown after it.
let version = 0;
// The last press that has not been answered.
let ahead = null;

export const screenTab = {
  fits: ({ session, left }) => session && !left,
  enter(entered) {
    agent = entered;
    kept(line, `keys.${agent.id || agent.key}`);
    show({ rows: [], digest: "" });
    say("");
    refresh();
  },
  leave() {
    agent = null;
    version++;
    clearTimeout(timer);
  },
};

const say = (words) => redraw(byId("screen-note"), words, () => prose(words));

async function refresh() {
  const asked = version;
  if (!document.hidden) {
    // What could not be read again stays on show, and takes no keys.
    const stale = (error) => ({ ...shown, digest: "", note: explain(error) });
    const screen = await get(agentPath(agent, "screen")).catch(stale);
    if (asked !== version) return;
    show(screen);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

/** After a change that the person did not choose, the keys wait until it can have been seen. */
function show(screen, expected = false) {
  if (screen.digest !== shown?.digest && !expected) {
    for (const key of bar.querySelectorAll("[data-aim]")) unsettle(key);
  }
  if (!shown) say("");
  shown = screen;
  bar.disabled = !screen.digest;
  const atEnd = terminal.scrollTop + terminal.clientHeight >= terminal.scrollHeight - 8;
  terminal.classList.toggle("wrapped", wrap.checked);
  redraw(terminal, [screen.rows, screen.cursor, wrap.checked], () => terminalRows(screen.rows, wrap.checked, screen.cursor));
  if (atEnd) terminal.scrollTop = terminal.scrollHeight;
}

/**
 * Says whether it was typed. Keys go in order. One that was pressed ahead goes only if those before
 * it did no more than move a choice or type text, since anything else may bring up a dialog.
 */
function press(keys, isHarmless) {
  const to = agent;
  const before = ahead;
  const mine = (ahead = (async () => {
    const mayGo = ((await before) ?? { mayGoOn: true }).mayGoOn && to === agent;
    if (!mayGo && to === agent) say("The screen has changed, so the keys after that were not typed.");
    return mayGo ? type(keys, isHarmless) : {};
  })());
  return mine.then(({ wasTyped }) => {
    if (ahead === mine) ahead = null;
    return wasTyped;
  });
}

async function type(keys, isHarmless) {
  const asked = ++version;
  clearTimeout(timer);
  let screen;
  try {
    screen = await post(agentPath(agent, "keys"), { digest: shown.digest, ...keys });
  } catch (error) {
    if (asked === version) say(explain(error));
  }
  const wasTyped = Boolean(screen);
  if (asked !== version) return { wasTyped };
  const inBox = ({ view }) => view === "empty" || view === "draft";
  const mayGoOn = screen && isHarmless && (screen.view === shown.view || (inBox(screen) && inBox(shown)));
  if (screen) {
    say("");
    show(screen, mayGoOn);
  }
  timer = setTimeout(refresh, screen ? REFRESH_MS : 0);
  return { wasTyped, mayGoOn };
}

byId("keys").append(
  ...KEYS.map(([label, name, onlyMoves]) => {
    const click = () => press({ keys: [name] }, onlyMoves);
    return h("button", { type: "button", "data-aim": "true", title: name, click }, label);
  }),
);
byId("key-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [text, to] = [line.value, agent];
  const key = `keys.${to.id || to.key}`;
  const keep = (words) => (typed.set(key, words), to === agent && (line.value = words));
  if (!text) return;
  // At once, so that what is typed meanwhile is not erased with it.
  keep("");
  if (!(await press({ text }, shown.view !== "dialog"))) keep(text + typed.get(key));
});
// A phone's keyboard makes the screen shorter, and its last rows hold the prompt.
new ResizeObserver(() => (terminal.scrollTop = terminal.scrollHeight)).observe(terminal);
wrap.checked = matchMedia("(max-width: 820px)").matches;
wrap.addEventListener("change", () => show(shown));
