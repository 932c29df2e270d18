// An agent's words, set for reading. They are untrusted, so this makes only text and a few inert
// elements: no link, image or markup of theirs becomes one of the page's.

import { h } from "./dom.js";

const LONGEST_STYLED_LINE = 10_000;
const FENCE = /^\s*(`{3,}|~{3,})/;
const HEADING = /^#{1,6} +/;
const ITEM = /^( *)([-*+]|\d{1,3}[.)]) +/;
const INLINE = /(`[^`]{1,500}`|\*\*[^*]{1,500}\*\*)/;
// Control characters, and those that reorder the text around them.
const DECEPTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Text with nothing in it that hides or reorders the rest. */
export const visible = (text) =>
  text
    .replaceAll("\r\n", "\n")
    .replace(DECEPTIVE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function markdown(text) {
  const element = h("div.prose");
  const lines = visible(text).split("\n");
  for (let at = 0; at < lines.length; ) {
    const fence = FENCE.exec(lines[at])?.[1];
    const until = (ends, from) => {
      while (from < lines.length && !ends(lines[from])) from++;
      return from;
    };
    if (fence) {
      const end = until((line) => line.trim().startsWith(fence), at + 1);
      element.append(verbatim(lines.slice(at + 1, end)));
      at = end + 1;
    } else if (lines[at].startsWith("|")) {
      const end = until((line) => !line.startsWith("|"), at);
      element.append(verbatim(lines.slice(at, end)));
      at = end;
    } else {
      element.append(paragraph(lines[at++]));
    }
  }
  return element;
}

const verbatim = (lines) => h("pre", { tabindex: "0" }, lines.join("\n"));

function paragraph(line) {
  if (HEADING.test(line)) return h("p.title", {}, ...inline(line.replace(HEADING, "")));
  const [opening, indent, mark] = ITEM.exec(line) ?? [];
  if (!opening) return h("p", {}, ...inline(line));
  const words = h("span", {}, ...inline(line.slice(opening.length)));
  return h(indent ? "p.item.inner" : "p.item", {}, h("span", {}, mark.length > 1 ? mark : "•"), words);
}

function inline(line) {
  if (line.length > LONGEST_STYLED_LINE) return [line];
  return line.split(INLINE).map((part, n) => {
    if (n % 2 === 0) return part;
    return part[0] === "`" ? h("code", {}, part.slice(1, -1)) : h("b", {}, part.slice(2, -2));
  });
}
