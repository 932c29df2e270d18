// An agent's words, set for reading. They are untrusted, so this makes only text and a few inert
// elements: no link, image or markup of theirs becomes one of the page's.

import { h } from "./dom.js";
import { MarkdownIt } from "./library-markdown.js";

// A longer text is shown as it is, so that reading it cannot freeze the page.
const LONGEST_STYLED = 200_000;
// Control characters, and those that reorder the text around them.
const DECEPTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const TAGS = new Set("p ul ol li blockquote table thead tbody tr th td strong em s".split(" "));

// With links off, an address stays in sight as it was written. With entities off, none can spell a
// deceptive character.
const parser = new MarkdownIt({ html: false }).disable(["link", "image", "autolink", "reference", "entity"]);

/** Text with nothing in it that hides or reorders the rest. */
export const visible = (text) =>
  text
    .replaceAll("\r\n", "\n")
    .replace(DECEPTIVE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function markdown(text) {
  const element = h("div.prose");
  if (text.length > LONGEST_STYLED) element.append(h("pre", {}, visible(text)));
  else build(parser.parse(visible(text), {}), element);
  return element;
}

function build(tokens, into) {
  const open = [into];
  for (const token of tokens) {
    if (token.nesting < 0) open.pop();
    else if (token.nesting > 0) open.push(open.at(-1).appendChild(container(token)));
    else if (token.children) build(token.children, open.at(-1));
    else open.at(-1).append(leaf(token));
  }
}

const container = (token) =>
  TAGS.has(token.tag) ? h(token.tag, { start: `${token.attrGet("start") ?? ""}` }) : h("p.title");

function leaf({ type, content }) {
  if (type === "fence" || type === "code_block") return h("pre", {}, content.replace(/\n$/, ""));
  if (type === "code_inline") return h("code", {}, content);
  return type === "hr" ? h("hr") : type.endsWith("break") ? "\n" : content;
}
