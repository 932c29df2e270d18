// The form that starts an agent.

import { explain, get, post } from "./api.js";
import { byId, h, prose } from "./dom.js";
import { model } from "./model.js";
import { go, place, sheet } from "./place.js";

const SLOW_MS = 90_000;

const form = byId("start-form");
const fields = form.elements;
const say = (words) => byId("start-note").replaceChildren(...prose(words));
const option = (value, label) => h("option", { value }, label);

const showSheet = sheet(byId("start"), () => "start" in place() && model.operator);

export function showStart() {
  byId("new-agent").hidden = !model.operator;
  const wasOpen = byId("start").open;
  if (showSheet() && !wasOpen) fill().catch((error) => say(explain(error)));
}

async function fill() {
  say("");
  const known = [...model.agents.values(), ...model.stopped.values()];
  const inProjects = known.filter(({ name, workspace }) => workspace && !model.worktrees.has(name));
  const folders = [...new Set(inProjects.map(({ workspace }) => workspace))];
  byId("folders").replaceChildren(...folders.map((folder) => option(folder)));
  fields.cwd.value ||= folders[0] ?? "";
  const chosen = fields.vendor.value;
  const { vendors } = await get("vendors");
  const label = ({ title, installed }) => (installed ? title : `${title} (not found)`);
  fields.vendor.replaceChildren(...vendors.map((vendor) => option(vendor.name, label(vendor))));
  if (chosen) fields.vendor.value = chosen;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  say("Starting…");
  const asked = {
    vendor: fields.vendor.value,
    cwd: fields.cwd.value.trim(),
    name: fields.called.value.trim() || null,
    worktree: fields.worktree.checked,
    prompt: fields.prompt.value.trim() ? fields.prompt.value : null,
  };
  try {
    const { key } = await post("agents", asked, SLOW_MS);
    fields.called.value = fields.prompt.value = "";
    if (byId("start").open) go({ agent: key });
  } catch (error) {
    say(error.status ? explain(error) : "No answer from the hub. See whether it is listed before you try again.");
  }
  form.ariaBusy = "false";
});

byId("new-agent").addEventListener("click", () => go({ start: "" }));
