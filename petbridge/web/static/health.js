// Whether what the hub sends is getting anywhere.

import { byId, h, prose, redraw, setText } from "./dom.js";
import { model } from "./model.js";

const UNKNOWN = "The hub's health could not be read, so the rest of this list may be old.";

export function showHealth() {
  const { health } = model;
  const parts = health ? [hub(health), ...sinks(health), ...devices(health), ...hosts(), ...fleet(health)] : [];
  const problems = model.healthUnknown ? [UNKNOWN] : (health?.problems ?? []);
  const count = problems.length || parts.filter(([, state]) => state === "error").length;
  // Health is far down the page on a phone, so the masthead leads to it.
  byId("to-health").hidden = !count || model.link !== "live";
  setText(byId("to-health"), count === 1 ? "1 problem" : `${count} problems`);
  redraw(byId("health"), [parts, problems], () => [
    ...problems.map((problem) => h("li.problem", {}, ...prose(problem))),
    ...parts.map(([name, state, words]) =>
      h("li", { "data-state": state }, h("span.dot"), h("bdi", {}, name), h("span.words", {}, words)),
    ),
  ]);
}

const part = (name, well, good, bad) => [name, well ? "done" : "error", well ? good : bad];

const hub = ({ host, version }) => part(host, model.link === "live", `hub ${version}`, "no answer");

const sinks = ({ sinks = [] }) =>
  sinks.map(({ name, depth, setAside, lastError, quiet }) => {
    const queued = depth ? `${depth} queued` : "";
    const faults = [lastError && "failing", setAside && `${setAside} set aside`].filter(Boolean);
    const well = queued || (quiet ? "quiet hours" : "up to date");
    return part(name, !faults.length, well, [...faults, queued].filter(Boolean).join(", "));
  });

const devices = ({ devices = [] }) =>
  devices.map(({ port, connected }) => part(port, connected, "connected", "not connected"));

const hosts = () =>
  [...model.hosts.values()].map(({ name, state }) => part(name, state === "connected", state, state));

function fleet({ fleet }) {
  if (!fleet) return [];
  return [
    part("Fleet broker", fleet.connected, "connected", "not connected"),
    ...fleet.hosts.map(({ host, online }) => part(host, online, "online", "unreachable")),
  ];
}

byId("to-health").addEventListener("click", () => byId("health-title").scrollIntoView());
