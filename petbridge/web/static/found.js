// Searching all conversations, for what is in the search box.

import { explain, post } from "./api.js";
import { byId, h, setText } from "./dom.js";
import { visible } from "./markdown.js";
import { model } from "./model.js";
import { go } from "./place.js";
import { age } from "./time.js";

const SLOW_MS = 620_000;

const [search, button, list, note] = ["search", "search-all", "found", "found-note"].map(byId);

export function showFound() {
  button.hidden = !(model.operator && search.value.trim()) || list.dataset.text === search.value;
  if (list.dataset.text === search.value && model.operator) return;
  delete list.dataset.text;
  list.replaceChildren();
  setText(note, "");
}

async function find() {
  const text = search.value;
  if (!(model.operator && text.trim())) return;
  list.dataset.text = text;
  showFound();
  setText(note, "Searching…");
  const ask = (path) => post(path, { text }, SLOW_MS).then(({ hits }) => hits);
  const far = [...model.hosts.keys()].map((host) => ask(`hosts/${encodeURIComponent(host)}/search`).catch(() => []));
  const hits = await Promise.all([ask("search"), ...far]).then((all) => all.flat(), explain);
  if (list.dataset.text !== text) return;
  setText(note, typeof hits === "string" ? hits : hits.length ? "" : "No conversation has that.");
  if (Array.isArray(hits)) list.replaceChildren(...hits.map(row));
}

const row = (hit) =>
  h(
    "button.hit",
    { click: () => open(hit) },
    h("span.origin", {}, h("b", {}, visible(hit.name)), ` · turn ${hit.turn} · `, hit.time && age(hit.time), hit.time && " ago"),
    h("span", {}, visible(hit.excerpt)),
  );

function open({ source, conversation, project, command, id, back }) {
  const listed = [...model.agents.values()].find((agent) => agent.sessionId === conversation);
  // What `read` takes for it: its agent's name, or else its id.
  const name = command.split(" ")[2];
  const key = listed?.key ?? `stopped:${name}`;
  if (!listed) model.found.set(key, { key, name, source, workspace: project, message: "", since: "", state: "stopped", left: true });
  go({ agent: key, tab: "chat", turn: id, back });
}

button.addEventListener("click", find);
search.addEventListener("keydown", ({ key }) => key === "Enter" && find());
