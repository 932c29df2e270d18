// The form that starts an agent.

import { explain, get } from "./api.js";
import { byId, h, prose } from "./dom.js";
import { kept, typed } from "./draft.js";
import { launch } from "./launch.js";
import { keyHere, model } from "./model.js";
import { go, place, sheet } from "./place.js";

const form = byId("start-form");
const fields = form.elements;
const say = (words) => byId("start-note").replaceChildren(...prose(words));
const option = (value, label) => h("option", { value }, label);

kept(fields.prompt, "start");

// Where and how a first prompt is to run is kept with it.
const { worktree = false, ...texts } = typed.get("start-options") ?? {};
fields.worktree.checked = worktree;
for (const [name, value] of Object.entries(texts)) {
  if (fields[name].options) fields[name].append(option(value));
  fields[name].value = value;
}
for (const type of ["input", "change"]) {
  form.addEventListener(type, () => {
    const texts = ["host", "vendor", "cwd", "called"].map((name) => [name, fields[name].value]);
    typed.set("start-options", { ...Object.fromEntries(texts), worktree: fields.worktree.checked });
  });
}

const showSheet = sheet(byId("start"), () => "start" in place() && model.operator);

export function showStart() {
  byId("new-agent").hidden = !model.operator;
  const wasOpen = byId("start").open;
  if (showSheet() && !wasOpen) fill().catch((error) => say(explain(error)));
}

async function fill() {
  say("");
  offerFolders();
  const [{ vendors }, { hosts }] = await Promise.all([get("vendors"), get("hosts")]);
  byId("host-field").hidden = !hosts.length;
  offer(fields.host, [option("here", model.health?.host ?? "This one"), ...hosts.map(({ name }) => option(`@${name}`, name))]);
  const label = ({ title, installed }) => (installed ? title : `${title} (not on this host)`);
  offer(fields.vendor, vendors.map((vendor) => option(vendor.name, label(vendor))));
}

/** What was chosen last time stays chosen. */
function offer(select, options) {
  for (const each of options) each.selected = each.value === select.value;
  select.replaceChildren(...options);
}

/** A linked host's name, or nothing for the hub's own. */
const chosenHost = () => (fields.host.value.startsWith("@") ? fields.host.value.slice(1) : "");

function offerFolders() {
  const folders = [...model.agents.values(), ...model.stopped.values()]
    .filter((agent) => (agent.key.startsWith("fleet:") ? agent.host : "") === chosenHost())
    .map(({ name, project, workspace }) => project || (!model.worktrees.has(name) && workspace))
    .filter(Boolean);
  byId("folders").replaceChildren(...[...new Set(folders)].map((folder) => option(folder)));
  fields.cwd.value ||= folders[0] ?? "";
}

fields.host.addEventListener("change", () => {
  fields.cwd.value = "";
  offerFolders();
});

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
    const host = chosenHost();
    const path = host ? `hosts/${encodeURIComponent(host)}/agents` : "agents";
    const { key } = await launch(path, asked, host, say);
    fields.called.value = fields.prompt.value = "";
    for (const key of ["start", "start-options"]) typed.forget(key);
    if (byId("start").open) go({ agent: keyHere(key, host) });
  } catch (error) {
    say(error.status ? explain(error) : "No answer from the hub. See whether it is listed before you try again.");
  }
  form.ariaBusy = "false";
});

byId("new-agent").addEventListener("click", () => go({ start: "" }));
