// A turn of a conversation: the prompt, what the agent did, and its reply.

import { h } from "./dom.js";
import { markdown, visible } from "./markdown.js";
import { amount } from "./model.js";
import { age } from "./time.js";

const ACTIONS_IN_SIGHT = 3;
const ENDINGS = { interrupted: "Interrupted", error: "Failed" };

export const promptBubble = (text) => h("p.prompt", {}, visible(text));

const action = ({ tool, detail, running }) =>
  h(running ? "li.running" : "li", {}, h("b", {}, visible(tool)), " ", visible(detail));

/** The parts of a turn's element. `unfolded` keeps its earlier actions open across a redraw. */
export function turnParts({ prompt, actions, reply, outcome, error, partial, updated, number, changes, tokens = {} }, unfolded) {
  const spent = Object.values(tokens).flatMap(Object.values).reduce((sum, count) => sum + count, 0);
  const facts = [number && `turn ${number}`, amount(changes), spent && `${spent.toLocaleString("en")} tokens`].filter(Boolean);
  const earlier = actions.slice(0, -ACTIONS_IN_SIGHT);
  const ending = [ENDINGS[outcome], error && visible(error)].filter(Boolean).join(": ");
  return [
    partial && h("p.aside-note", {}, "The start of this turn could not be read."),
    prompt && promptBubble(prompt),
    earlier.length &&
      h(
        "details",
        { open: unfolded && "open" },
        h("summary", {}, `${earlier.length} earlier ${earlier.length === 1 ? "action" : "actions"}`),
        h("ul.steps", {}, ...earlier.map(action)),
      ),
    actions.length && h("ul.steps", {}, ...actions.slice(-ACTIONS_IN_SIGHT).map(action)),
    reply && markdown(reply),
    ending && h("p.stopped", { "data-state": outcome }, ending),
    outcome !== "unfinished" && age(updated) && h("p.aside-note", {}, age(updated), [" ago", ...facts].join(" · ")),
  ];
}
