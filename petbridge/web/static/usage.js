// How much of its context and of its plan's limits an agent has used.

import { h } from "./dom.js";

const HIGH = 80;

export const USAGE = {
  context: ["ctx", "Context"],
  fiveHour: ["5h", "5-hour limit"],
  sevenDay: ["7d", "7-day limit"],
};

export const known = (usage) => Object.keys(USAGE).filter((kind) => (usage?.[kind] ?? null) !== null);

/** The context, and whichever limit is nearer. */
export function usageMeters(usage) {
  const kinds = known(usage);
  const limits = kinds.filter((kind) => kind !== "context").sort((a, b) => usage[b] - usage[a]);
  return kinds.filter((kind) => kind === "context" || kind === limits[0]).map((kind) => {
    const [short, long] = USAGE[kind];
    const percent = Math.round(usage[kind]);
    const meter = h(
      percent >= HIGH ? "span.meter.high" : "span.meter",
      { title: `${long}: ${percent}% used` },
      h("span", {}, short),
      h("i"),
      h("b", {}, `${percent}%`),
    );
    meter.style.setProperty("--used", `${Math.min(percent, 100)}%`);
    return meter;
  });
}
