// Written by petbridge. An extension of Pi that reports ids and states, never a prompt or a command.
import { openChannel } from "./channel.mjs";
import { relay } from "./relay.mjs";

const LOADED = Symbol.for("petbridge.extension");
const COMPACTION = ["session_before_compact", "session_compact", "session_compact_failed"];

// Pi calls this again for each conversation.
export default function (pi) {
  pi.on("session_start", (_, context) => {
    // A petbridge session may load its own copy of this extension, beside one from `agent add`.
    if (globalThis[LOADED] || process.env.PETBRIDGE_TASK) return;
    globalThis[LOADED] = true;
    follow(pi, context);
  });
}

function follow(pi, context) {
  const { sessionManager, cwd } = context;
  const conversation = sessionManager.getSessionId();
  const known = { session_id: conversation, transcript_path: sessionManager.getSessionFile(), cwd };
  const ended = new AbortController();
  // A turn's id is the time of its first message. Undefined between turns.
  let turn;
  let error;
  const report = (event, more) => relay("pi", event, { ...known, turn_id: turn, ...more });

  report("session_start");
  pi.on("message_start", ({ message }) => {
    if (turn || message.role === "system" || context.isIdle()) return;
    turn = String(message.timestamp);
    error = undefined;
    report("message_start");
  });
  pi.on("message_end", ({ message: { role, stopReason, errorMessage } }) => {
    if (role !== "assistant") return;
    // Keep only the HTTP status, since an error's message may quote a prompt.
    error = stopReason === "error" ? (/\b[45]\d\d\b/.exec(errorMessage)?.[0] ?? "error") : undefined;
  });
  pi.on("agent_settled", ({ aborted }) => {
    if (turn) report("agent_settled", { aborted, error });
    turn = undefined;
  });
  // Between turns, a dialog is one that the person has just opened.
  for (const event of ["ui_prompt_start", "ui_prompt_end"]) {
    pi.on(event, ({ kind }) => void (turn && report(event, { tool_name: "extension", kind })));
  }
  for (const event of COMPACTION) pi.on(event, () => void report(event));
  pi.on("session_shutdown", ({ reason }) => {
    delete globalThis[LOADED];
    ended.abort();
    if (reason !== "reload") report("session_shutdown", { reason });
  });
  if (context.mode === "tui" && !process.env.PET_BRIDGE_URL) {
    openChannel(pi, context, conversation, ended.signal);
  }
}
