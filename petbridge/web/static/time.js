// How long ago, kept up to date.

import { now } from "./api.js";
import { h, setText } from "./dom.js";

export function span(ms) {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return `${Math.max(0, Math.floor(ms / 1000))}s`;
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return `${Math.floor(minutes / (24 * 60))}d`;
}

/** Nothing for a time that cannot be read: a caller may send any text as one. */
export function age(iso) {
  const at = Date.parse(iso);
  if (Number.isNaN(at)) return null;
  return h("time", { datetime: iso, title: new Date(at).toLocaleString() }, span(now() - at));
}

export function tick() {
  for (const time of document.querySelectorAll("time")) {
    setText(time, span(now() - Date.parse(time.dateTime)));
  }
}
