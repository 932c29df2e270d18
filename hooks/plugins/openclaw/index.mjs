// Written by `petbridge agent add openclaw`. Reports ids and states, never a prompt or a command.
import { relay } from "./relay.mjs";

// Not before_tool_call or before_agent_run: a fault in a handler of those blocks the agent.
const EVENTS = ["session_start", "before_prompt_build", "after_tool_call", "agent_end", "session_end"];

export default {
  id: "petbridge",
  name: "petbridge",
  register(api) {
    for (const name of EVENTS) {
      // The handler returns nothing, since a result could steer the agent.
      api.on(name, (event, context) => {
        relay("openclaw", name, {
          session_id: context?.sessionKey ?? event?.sessionKey ?? context?.sessionId,
          turn_id: context?.runId ?? event?.runId,
          cwd: context?.workspaceDir,
          trigger: context?.trigger,
          tool_name: event?.toolName,
          success: event?.success,
          stop_reason: event?.messages?.at?.(-1)?.stopReason,
          reason: event?.reason,
        });
      });
    }
  },
};
