// Tokens by day and project, as a chart, and each account's limits.

import { explain, get } from "./api.js";
import { byId, h, setText } from "./dom.js";
import { visible } from "./markdown.js";
import { model, project } from "./model.js";
import { go, place, sheet } from "./place.js";

const DAYS = 30;
// Further projects share the last colour.
const COLOURS = 6;
const SLOW_MS = 620_000;

const showSheet = sheet(byId("spending"), () => "usage" in place() && model.operator);
const tokensOf = ({ input, output, cacheRead, cacheWrite }) => input + output + cacheRead + cacheWrite;
const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);
const compact = (count) => count.toLocaleString("en", { notation: "compact" });

export function showSpending() {
  byId("to-spending").hidden = !model.operator;
  const wasOpen = byId("spending").open;
  if (showSheet() && !wasOpen) fill().catch((error) => setText(byId("spending-note"), explain(error)));
}

function costOf(rows) {
  if (rows.every(({ cost }) => cost === null)) return "no known price";
  return `$${sum(rows, ({ cost }) => cost ?? 0).toFixed(2)}${rows.some(({ unpriced }) => unpriced.length) ? "+" : ""}`;
}

async function fill() {
  setText(byId("spending-note"), "Reading…");
  const path = `usage?by=day,project&since=${DAYS * 86400}`;
  const hosts = [...model.hosts.keys()];
  const far = hosts.map((host) => get(`hosts/${encodeURIComponent(host)}/${path}`, SLOW_MS).catch(() => null));
  const [{ windows }, own, ...others] = await Promise.all([get("limits"), get(path, SLOW_MS), ...far]);
  const rows = [own, ...others].flatMap((reply) => reply?.rows ?? []);
  const projects = [...Map.groupBy(rows, (row) => project(row.project) || "no project")];
  projects.sort(([, one], [, other]) => sum(other, tokensOf) - sum(one, tokensOf));
  const colour = (index) => ({ "data-colour": `${Math.min(index, COLOURS - 1)}` });
  const days = Array.from({ length: DAYS }, (_, n) => new Date(Date.now() - (DAYS - 1 - n) * 864e5).toLocaleDateString("sv"));
  const on = (day, some) => sum(some.filter((row) => row.day === day), tokensOf);
  const highest = Math.max(1, ...days.map((day) => on(day, rows)));
  const piece = (day, [, some], index) => {
    const element = h("i", colour(index));
    element.style.height = `${(100 * on(day, some)) / highest}%`;
    return element;
  };
  const bar = (day) => h("div", { title: `${day}: ${compact(on(day, rows))} tokens` }, ...projects.map((each, n) => piece(day, each, n)));
  byId("chart").replaceChildren(...days.map(bar));
  byId("chart-axis").replaceChildren(...[days[0], `highest day: ${compact(highest)} tokens`, "today"].map((text) => h("span", {}, text)));
  const line = (mark, name, ...values) => h("li", {}, mark, h("bdi", {}, visible(name)), ...values.map((value) => h("span", {}, value)));
  const resets = (time) => (time ? `resets ${new Date(time).toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit" })}` : "");
  byId("projects").replaceChildren(
    ...projects.map(([name, some], n) => line(h("i", colour(n)), name, compact(sum(some, tokensOf)), costOf(some))),
    ...windows.map((each) => line(null, `${each.account}: ${each.window}`, `${Math.round(each.percent ?? 100)}%`, resets(each.resets))),
  );
  const missing = hosts.filter((_, n) => !others[n]);
  const leftOut = missing.length ? ` ${missing.join(", ")} did not answer.` : "";
  setText(byId("spending-note"), `The cost is an estimate at API prices, whatever your plan is.${leftOut}`);
}

byId("to-spending").addEventListener("click", () => go({ usage: "" }));
