// The landing of the agent whose changes are shown: its progress, its outcome, and a conflict's sides.

import { explain, get, post } from "./api.js";
import { fileSection, filesOf } from "./diff.js";
import { byId, prose } from "./dom.js";
import { visible } from "./markdown.js";
import { toastError } from "./toast.js";

const POLL_MS = 40_000;
const RETRY_MS = 1000;
const KEPT_CHARACTERS = 40_000;
const TONES = { landed: "done", failed: "error", cancelled: "idle" };

const [section, output, outcome, sides] = ["landing", "landing-output", "landing-outcome", "sides"].map(byId);
// A new object for each following, so that a late reply for another is dropped.
let current = null;

export function leaveLanding() {
  current = null;
  section.hidden = true;
}

/** `route(part)` is one of the agent's. `ended` is called when a landing that was under way is over. */
export async function followLanding(route, ended, asked) {
  const mine = (current = { route, ended });
  output.textContent = "";
  sides.replaceChildren();
  let news = await (asked ? post(route("land"), asked, POLL_MS) : get(route("landing?wait=0"))).catch((error) => ({
    step: asked && "failed",
    outcome: explain(error),
    done: true,
    lines: [],
  }));
  // An earlier success is no news, but an earlier failure still needs a person.
  if (mine !== current || (!asked && news.done && news.step !== "failed")) return;
  const wasUnderWay = !news.done;
  for (show(news); !news.done; show(news)) {
    const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS, { ...news, lines: [] }));
    news = await get(route(`landing?after=${news.count}`), POLL_MS).catch(pause);
    if (mine !== current) return;
  }
  if (wasUnderWay) ended();
  if (news.conflicts?.length) await showSides(mine, news.into).catch(toastError);
}

function show({ step, done, outcome: words, lines, into, fixable }) {
  if (section.hidden) section.parentElement.scrollTop = 0;
  section.hidden = false;
  section.dataset.state = TONES[step] ?? "working";
  outcome.replaceChildren(...prose(visible(done ? words.replace(/ With --fix.*/, "") : `Landing on ${into}…`)));
  output.textContent = (output.textContent + lines.map((line) => `${visible(line)}\n`).join("")).slice(-KEPT_CHARACTERS);
  output.scrollTop = output.scrollHeight;
  byId("cancel-landing").hidden = done;
  byId("fix").hidden = !fixable;
}

async function showSides(mine, into) {
  const { diff } = await get(mine.route("conflicts"));
  // Git names the two sides by their ids.
  const named = diff.patch.replace(/^\+<{7} \w+/gm, `+<<<<<<< ${into}`).replace(/^\+>{7} \w+/gm, "+>>>>>>> the agent's");
  const files = await filesOf(named, diff.files.map(({ path }) => path));
  if (mine === current) sides.replaceChildren(...files.map((file, index) => fileSection(file, index)));
}

byId("cancel-landing").addEventListener("click", () => post(current.route("landing/cancel")).catch(toastError));
byId("fix").addEventListener("click", () => followLanding(current.route, current.ended, { fix: true, again: true }));
