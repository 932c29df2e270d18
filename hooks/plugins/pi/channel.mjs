// Written by petbridge. Takes the hub's notices, prompts and interrupts, and leaves a draft alone.
import { callIn } from "./hub.mjs";

// The hub waits 30 s.
const RECEIPT_MS = 25000;
const REMEMBERED = 100;
const TAKEN = { outcome: "taken" };
const refused = (cause, more) => ({ outcome: "refused", cause, ...more });

export function openChannel(pi, context, conversation, signal) {
  const since = Date.now();
  const instance = `${since}-${Math.random().toString(36).slice(2)}`;
  // The outcome of each recent delivery, for a hub that was killed before it heard.
  const outcomes = new Map();
  let dialogIsOpen = false;
  // The delivery in hand: its text, and what to call with its outcome.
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

  async function obey(command) {
    if (signal.aborted) return refused("it has left that conversation", { later: true });
    switch (command.do) {
      case "probe":
        return TAKEN;
      case "deliver":
        outcomes.set(command.delivery, deliver(command));
        if (outcomes.size > REMEMBERED) outcomes.delete(outcomes.keys().next().value);
        return outcomes.get(command.delivery);
      case "recall":
        return outcomes.get(command.delivery) ?? refused("it never arrived");
      case "interrupt":
        if (context.isIdle()) return refused("no turn is running");
        context.abort();
        return TAKEN;
      default:
        return refused("the extension is older than the hub", { fix: "Restart Pi." });
    }
  }

  callIn(() => ({ source: "pi", channel: "extension", instance, since, conversation }), obey, signal);
}

function textOf(content) {
  return typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("");
}
