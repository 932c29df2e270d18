// This browser's own notifications: turning them on, and saying why it cannot have them.

import { Refused, explain, get, post } from "./api.js";
import { byId, setText } from "./dom.js";
import { model } from "./model.js";

const [button, note] = ["push", "push-note"].map(byId);
const script = globalThis.trustedTypes?.createPolicy("worker", { createScriptURL: () => "worker.js" }).createScriptURL("") ?? "worker.js";
// Null until the hub has been asked.
let isOn = null;

export function showPush() {
  if (!model.operator) isOn = null;
  else if (isOn === null) {
    isOn = false;
    get("push").then(({ subscribed }) => ((isOn = subscribed), showPush()), () => (isOn = null));
  }
  button.hidden = !model.operator;
  setText(button, isOn ? "Turn notifications off" : "Turn notifications on");
}

function obstacle() {
  if (!isSecureContext) return "Notifications need HTTPS. Run `petbridge phone` on the hub's machine.";
  if ("PushManager" in globalThis && navigator.serviceWorker) return "";
  return "This browser has no notifications here. On an iPhone, add the page to the Home Screen, and open it from there.";
}

async function turnOn() {
  if (obstacle()) return obstacle();
  // First, since Safari asks only straight after a tap.
  const permission = await Notification.requestPermission();
  try {
    await navigator.serviceWorker.register(script);
  } catch {
    return "This browser does not trust the hub's certificate, so it cannot have notifications. Use Tailscale, or a proxy with a certificate that it trusts.";
  }
  if (permission !== "granted") return "Notifications are blocked for this page. Allow them in the browser's settings.";
  const { pushManager } = await navigator.serviceWorker.ready;
  await (await pushManager.getSubscription())?.unsubscribe();
  const { key } = await post("push/key");
  await post("push/subscribe", await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key }));
  isOn = true;
  return "";
}

const turnOff = () => post("push/unsubscribe").then(() => ((isOn = false), ""));
const why = (error) => (error instanceof Refused ? explain(error) : `This browser could not subscribe: ${error.message}`);

button.addEventListener("click", async () => {
  setText(note, (await (isOn ? turnOff() : turnOn()).catch(why)).replaceAll("`", ""));
  showPush();
});
navigator.serviceWorker?.addEventListener("message", ({ data }) => (location.hash = data.place));
navigator.serviceWorker?.startMessages();
