// An agent's last hours, as a strip of ticks.

import { now } from "./api.js";
import { h, redraw } from "./dom.js";
import { STATES, TIMELINE_HOURS, model } from "./model.js";

const TICKS = 36;
const TICK_MS = (TIMELINE_HOURS * 3_600_000) / TICKS;
// A failure or a wait colours its tick if it lasted this long. Otherwise the longest state does.
const ALARMING = ["error", "waiting"];
const ALARMING_MS = 10_000;

export const axis = () =>
  h("span.axis", {}, h("span", {}, `${TIMELINE_HOURS}h ago`), h("span", {}, "now"));

export function showTimeline(element, agent) {
  const changes = model.timeline.get(agent.key) ?? [[Date.parse(agent.since), agent.state]];
  const first = Math.floor(now() / TICK_MS) - TICKS + 1;
  const states = ticks(changes, first, now());
  // The last tick is the present.
  states[TICKS - 1] = agent.state;
  redraw(element, [first, states], () =>
    states.map((state, index) => {
      const at = new Date((first + index) * TICK_MS);
      const clock = `${at.getHours()}:${`${at.getMinutes()}`.padStart(2, "0")}`;
      const title = state && `${clock} ${STATES[state].toLowerCase()}`;
      return h("i", { "data-state": state, title, "aria-hidden": "true" });
    }),
  );
}

/** For each tick, the state that it shows, or null if the agent was not there. */
function ticks(changes, first, end) {
  const spent = Array.from({ length: TICKS }, () => new Map());
  changes.forEach(([from, state], index) => {
    if (!state) return;
    const to = changes[index + 1]?.[0] ?? end;
    const last = Math.min(Math.floor(to / TICK_MS), first + TICKS - 1);
    for (let tick = Math.max(Math.floor(from / TICK_MS), first); tick <= last; tick++) {
      const overlap = Math.min(to, (tick + 1) * TICK_MS) - Math.max(from, tick * TICK_MS);
      const times = spent[tick - first];
      times.set(state, (times.get(state) ?? 0) + overlap);
    }
  });
  return spent.map(
    (times) =>
      ALARMING.find((state) => times.get(state) >= ALARMING_MS) ??
      [...times].sort((a, b) => b[1] - a[1])[0]?.[0] ??
      null,
  );
}
