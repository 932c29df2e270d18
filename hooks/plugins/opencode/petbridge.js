// Written by `petbridge agent add @SOURCE@`. Reports ids and states, never a prompt or a command.
import { relay } from "./petbridge/relay.mjs";

const FOLLOWED = /^(session\.(created|deleted|error|status)|(permission|question)\.\w+)$/;

// OpenCode treats every export as a plugin, so this is the only export.
export const Petbridge = async ({ directory }) => {
  // A subagent is a session with a parent.
  const parents = new Map();
  // "busy" repeats between tools, and "idle" also follows an error. Report only the start and the
  // end of a turn.
  const inTurn = new Set();
  // A refusal ends the turn, unless it came with a message for the model.
  const refused = new Set();
  let latest;

  function report({ type, properties: about = {} }) {
    if (!FOLLOWED.test(type)) return;
    const id = about.sessionID ?? about.info?.id ?? latest;
    latest = id;
    if (about.info?.parentID) parents.set(id, about.info.parentID);
    const status = about.status?.type;
    const wasRefused = status ? refused.delete(id) : undefined;
    if (about.reply === "reject" || type === "question.rejected") refused.add(id);
    if (status === "idle" || type === "session.error") {
      if (!inTurn.delete(id) && status) return;
    } else if (status) {
      if (inTurn.has(id)) return;
      inTurn.add(id);
    }
    let root = id;
    while (parents.has(root)) root = parents.get(root);
    relay("@SOURCE@", type, {
      session_id: root,
      agent_id: root === id ? undefined : id,
      cwd: directory,
      // channel.mjs's id for the home screen, whose agent continues in this conversation.
      predecessor: `home-${process.ppid}-${process.pid}`,
      status,
      error: about.error?.name,
      tool_name: about.permission,
      request_id: about.requestID ?? about.permissionID ?? about.id,
      refused: wasRefused,
    });
  }

  return {
    event: async ({ event }) => {
      try {
        report(event);
      } catch {
        // A rejected promise can abort the session.
      }
    },
  };
};
