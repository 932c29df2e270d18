// A patch as files, lines and colours. A line is drawn only once its file is open.

import { h } from "./dom.js";
import { visible } from "./markdown.js";

// Longer files start folded, as do all after the first few.
const OPEN_LINES = 400;
const OPEN_FILES = 12;
const LINES_AT_A_TIME = 500;
const LONGEST_COLOURED_LINE = 1000;
const KINDS = { add: "added", del: "removed", normal: "same" };

let library;

/** A promise of the patch's files. `paths` are theirs, for where a header can be read two ways. */
export async function filesOf(patch, paths) {
  library ??= import("./library-diff.js").then((m) => ({ ...m, colours: m.createLowlight(m.common) }));
  const { parseDiff, colours } = await library.catch((error) => ((library = null), Promise.reject(error)));
  const byHeader = new Map(paths.map((path) => [`diff --git a/${path} b/${path}`, path]));
  return patch.split(/^(?=diff --git )/m).filter(Boolean).map((part) => {
    const [file] = parseDiff(part);
    const head = part.slice(0, part.search(/^@@|$(?![^])/m));
    const [from, to] = ["from", "to"].map((end) => new RegExp(`^rename ${end} (.*)`, "m").exec(head)?.[1]);
    const path = byHeader.get(head.split("\n")[0]) ?? to ?? (file.deleted ? file.from : file.to);
    return { ...file, path, oldPath: from ?? path, labels: labelsOf(file, head, from), colours };
  });
}

const labelsOf = (file, head, from) =>
  [
    file.new && "new",
    file.deleted && "deleted",
    from && `renamed from ${from}`,
    /^Binary files/m.test(head) && "binary",
    /^old mode/m.test(head) && `mode ${file.newMode?.slice(3)}`,
  ].filter(Boolean);

/** `drawn(row, place)` is told of each line, with the `{path, line, removed}` that names it. */
export function fileSection(file, index, drawn) {
  const lines = file.chunks.flatMap((chunk) => [chunk, ...chunk.changes]);
  const language = file.path.split(/[./]/).pop().toLowerCase();
  const body = h("div.patch");
  const more = h("button.quiet", { click: draw }, "Show more lines");
  let count = 0;

  function draw() {
    for (const line of lines.slice(count, (count += LINES_AT_A_TIME))) {
      if (!line.type || line.content[0] === "\\") {
        body.append(h("div.hunk", {}, visible(line.content)));
        continue;
      }
      const [number, removed] = [line.ln ?? line.ln2, line.type === "del"];
      const text = visible(line.content.slice(1).replace(/\r$/, ""));
      const words = h("code", {}, line.content[0], ...coloured(text, language, file.colours));
      body.append(h(`div.line.${KINDS[line.type]}`, { "data-number": `${number}` }, words));
      drawn?.(body.lastChild, { path: removed ? file.oldPath : file.path, line: number, removed });
    }
    more.hidden = count >= lines.length;
  }

  const isOpen = index === 0 || (index < OPEN_FILES && lines.length <= OPEN_LINES);
  if (isOpen) draw();
  return h(
    "details.file",
    { toggle: () => count || draw(), open: isOpen && "open" },
    h(
      "summary",
      {},
      h("span", {}, h("bdi", {}, visible(file.path)), ...file.labels.map((label) => h("span.tag", {}, visible(label)))),
      h("ins", {}, `+${file.additions}`),
      h("del", {}, `−${file.deletions}`),
    ),
    body,
    more,
  );
}

function coloured(text, language, colours) {
  if (text.length > LONGEST_COLOURED_LINE || !colours.registered(language)) return [text];
  const node = ({ value, properties, children }) =>
    value ?? h("span", { class: properties.className.join(" ") }, ...children.map(node));
  return colours.highlight(language, text).children.map(node);
}
