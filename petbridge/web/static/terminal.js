// Rows of styled text from a terminal, as elements.

import { h } from "./dom.js";

// prettier-ignore
const NAMED = [
  "#2a2938", "#f0675d", "#5fcb8f", "#f0bc5c", "#7aa5ee", "#c792ea", "#5ccfd6", "#d5d3e3",
  "#7d7a94", "#ff8b82", "#8be5b0", "#ffd684", "#a3c4ff", "#dfb3ff", "#8ee6eb", "#ffffff",
];
const RULE = /([─━═╌▀▄_-])\1{15}/;
const WIDE_GAP = / {8,}/g;
// What comes before a line of code: a frame, a line's number, and a sign.
const MARGIN = /^[\s│┃]*(\d+\s+)?([+-]\s+)?/;
const DEEPEST_INDENT = 40;
// What a wrapped row hangs under: its margin, and a mark or an option's number.
const INDENT = /^[^\p{L}\p{N}]{0,7}(\d\. )?/u;
// Agents draw with these, which many phones lack or show as emoji.
const LOOKALIKES = { "⎿": "└", "⏺": "●", "⏵": "▸", "⏸": "‖" };
const BLANK = /^[\s│┃]*$/;

const textOf = (row) => row.map(({ text }) => text).join("");

/** `wrapped` is for a narrow window: it closes wide gaps, and keeps one blank row of many. */
export function terminalRows(given, wrapped, cursor) {
  const rows = given.map((row, y) => (y === cursor?.[1] ? withCursor(row, cursor[0]) : row));
  const blank = rows.map((row) => BLANK.test(textOf(row)) && !row.some(({ effects }) => effects?.includes("cursor")));
  return rows
    .slice(0, blank.lastIndexOf(false) + 1)
    .filter((_, y) => !(wrapped && blank[y] && (blank[y - 1] ?? true)))
    .map((row) => {
      // A gap in the margin is indentation, unless it pushes a few words to the right edge.
      const margin = MARGIN.exec(textOf(row))[0].length;
      let start = 0;
      const runs = row.map((run) => {
        const from = (start += run.text.length) - run.text.length;
        const closed = (gap, at) => (from + at < margin && margin <= DEEPEST_INDENT ? gap : "  ");
        return span(run, wrapped ? run.text.replace(WIDE_GAP, closed) : run.text);
      });
      const line = h(isRule(textOf(row)) ? "div.rule" : "div", {}, ...runs);
      line.style.setProperty("--indent", `${INDENT.exec(line.textContent)[0].length}ch`);
      const ground = wrapped ? groundOf(row) : undefined;
      if (ground !== undefined) line.style.background = colour(ground);
      return line;
    });
}

function withCursor(row, column) {
  const cells = row.flatMap((run) => [...run.text].map((text) => ({ ...run, text })));
  while (cells.length <= column) cells.push({ text: " " });
  cells[column].effects = [...(cells[column].effects ?? []), "cursor"];
  return cells;
}

/** The background of a row's last wide gap. With the gap closed, it fills the row instead. */
const groundOf = (row) => row.findLast(({ text }) => text.includes(" ".repeat(8)))?.bg;

/** A line across the screen is cut to fit. One with words in it wraps like any other. */
const isRule = (text) => RULE.test(text) && !/[\p{L}\p{N}]/u.test(text);

function span({ fg, bg, effects = [] }, text) {
  const element = h(["span", ...effects].join("."), {}, text.replace(/[⎿⏺⏵⏸]/g, (mark) => LOOKALIKES[mark]));
  for (const [layer, value] of Object.entries({ fg, bg })) {
    if (value === undefined) continue;
    element.classList.add(layer);
    element.style.setProperty(`--${layer}`, colour(value));
  }
  return element;
}

/** A number is one of xterm's 256: 16 named colours, a cube of 6 levels a side, and 24 greys. */
function colour(value) {
  if (typeof value === "string") return /^#[0-9a-f]{6}$/.test(value) ? value : NAMED[7];
  if (value < 16) return NAMED[value];
  if (value >= 232) return `rgb(${Array(3).fill(8 + 10 * (value - 232))})`;
  const levels = [36, 6, 1].map((step) => Math.floor((value - 16) / step) % 6);
  return `rgb(${levels.map((level) => level && 55 + 40 * level)})`;
}
