// Whether what the hub sends is getting anywhere.

import { byId, h, prose, redraw } from "./dom.js";
import { model } from "./model.js";

export function showHealth() {
  const { health } = model;
  const parts = health ? [hub(health), ...sinks(health), ...devices(health), ...fleet(health)] : [];
  const problems = health?.problems ?? [];
  redraw(byId("health"), [parts, problems], () => [
    ...parts.map(([name, state, words]) =>
      h("li", { "data-state": state }, h("span.dot"), h("bdi", {}, name), h("span.words", {}, words)),
    ),
    ...problems.map((problem) => h("li.problem", {}, ...prose(problem))),
  ]);
}

const part = (name, well, good, bad) => [name, well ? "done" : "error", well ? good : bad];

const hub = ({ host, version }) => part(host, model.link === "live", `hub ${version}`, "no answer");

const sinks = ({ sinks = [] }) =>
  sinks.map(({ name, depth, lastError, quiet }) => {
    const queued = depth ? `${depth} queued` : "";
    const failing = ["failing", queued].filter(Boolean).join(", ");
    return part(name, !lastError, queued || (quiet ? "quiet hours" : "up to date"), failing);
  });

const devices = ({ devices = [] }) =>
  devices.map(({ port, connected }) => part(port, connected, "connected", "not connected"));

function fleet({ fleet }) {
  if (!fleet) return [];
  return [
    part("Fleet broker", fleet.connected, "connected", "not connected"),
    ...fleet.hosts.map(({ host, online }) => part(host, online, "online", "unreachable")),
  ];
}
