"""The real Pi."""

from tests.support.agents import KEY, RealAgent
from tests.support.node24 import use_node24

# Pi asks for permission only through an extension, such as users write for themselves.
GATE = """export default (pi) => pi.on("tool_call", async ({ toolName, input }, { ui }) => {
  if (toolName !== "bash") return;
  if (!(await ui.confirm("May it run this?", input.command))) return { block: true, reason: "No." };
});"""
GATE_FILE = ".pi/agent/extensions/gate.js"


class Pi(RealAgent):
    name, program, api = "pi", "pi", "chat"
    ready, dialog = "mock-a", "May it run"
    mcp_tool = "mcp__{}__{}"

    def configure(self):
        use_node24(self.machine)
        self.machine.env["PI_OFFLINE"] = "1"
        provider = {"api": "openai-completions", "apiKey": KEY, "baseUrl": f"{self.model.url}/v1"}
        provider["models"] = [{"id": "mock-a"}, {"id": "mock-b"}]
        self.write(".pi/agent/models.json", {"providers": {"mock": provider}})
        self.write(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock-a"})
        self.write(GATE_FILE, GATE)

    def stop_asking(self):
        (self.machine.home / GATE_FILE).unlink()


AGENT = Pi
