// Written by petbridge. Takes the hub's notices, prompts and interrupts, and leaves a draft alone.
import { TAKEN, callIn, refused } from "./hub.mjs";

// How long a delivery may take to begin its turn. The hub waits 30 s.
const RECEIPT_MS = 25000;

export function openChannel(pi, context, conversation, signal) {
  let dialogIsOpen = false;
  // The pending delivery: its text, and the function to call with its outcome.
  let awaited;

  pi.on("ui_prompt_start", () => void (dialogIsOpen = true));
  pi.on("ui_prompt_end", () => void (dialogIsOpen = false));
  pi.on("message_start", ({ message: { role, content, timestamp } }) => {
    // Another extension may have added to the text.
    if (role !== "user" || !awaited || !textOf(content).includes(awaited.text)) return;
    awaited.resolve({ ...TAKEN, turn: String(timestamp) });
    awaited = undefined;
  });

  function deliver({ text }) {
    if (!context.isIdle() || dialogIsOpen) return refused("it is not at rest", { later: true });
    if (!context.model || !context.modelRegistry.hasConfiguredAuth(context.model)) {
      return refused("it has no model to use", { fix: "Run /login in Pi.", later: true });
    }
    return new Promise((resolve) => {
      awaited = { text, resolve };
      setTimeout(resolve, RECEIPT_MS, { outcome: "uncertain", cause: "no turn began" }).unref();
      // If the person's own prompt gets in first, this one waits for that turn's end.
      pi.sendUserMessage(text, { deliverAs: "followUp" });
    });
  }

  function interrupt() {
    if (context.isIdle()) return refused("no turn is running");
    context.abort();
    return TAKEN;
  }

  const about = () => ({ source: "pi", channel: "extension", conversation });
  callIn(about, { probe: () => TAKEN, deliver, interrupt }, signal);
}

function textOf(content) {
  return typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("");
}
