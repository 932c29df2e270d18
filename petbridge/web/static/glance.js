// The last day at a glance: for each agent, what finished, failed or is held, and what awaits review.

import { byId, h, redraw } from "./dom.js";
import { model } from "./model.js";
import { go } from "./place.js";

function words({ done, failed, held, heldBecause, added, removed, toReview }) {
  return [
    done && `${done} done`,
    failed && `${failed} failed`,
    held && `${held} held: ${heldBecause}`,
    (added || removed) && `+${added} −${removed}`,
    toReview && `${toReview} to review`,
  ].filter(Boolean).join(" · ");
}

function open({ id, name, toReview }) {
  const listed = [...model.agents.values()].find((agent) => agent.id === id || agent.key === id);
  go({ agent: listed?.key ?? `stopped:${name}`, tab: toReview ? "changes" : "chat" });
}

export function showGlance() {
  byId("glance-section").hidden = !model.glance.length;
  redraw(byId("glance"), model.glance, () =>
    model.glance.map((each) =>
      h("li", {}, h("button.quiet", { click: () => open(each) }, h("b", {}, each.name), " ", words(each))),
    ),
  );
}
