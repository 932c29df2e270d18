// Pi never asks for permission itself. As a worker it loads this extension, which asks the hub.

// As in petbridge/connectors/vendors/pi/worker.py.
const TITLE = "petbridge:permission";
const ONLY_READ = ["read", "grep", "find", "ls"];

export default function (pi) {
  pi.on("tool_call", async ({ toolName, input }, context) => {
    if (ONLY_READ.includes(toolName)) return undefined;
    const asked = JSON.stringify({ tool: toolName, input });
    const answer = await context.ui.input(TITLE, asked, { signal: context.signal });
    const { granted, reason } = JSON.parse(answer ?? "{}");
    return granted ? undefined : { block: true, reason: reason || "The user refused this." };
  });
}
