"""GitHub's Copilot CLI."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from petbridge.connectors.capabilities import Capability, all_but
from petbridge.connectors.connector import HOOK_TIMEOUT, Connector
from petbridge.connectors.install.parts import Part, own_file
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload, text
from petbridge.core.hooks import Step

if TYPE_CHECKING:
    from petbridge.connectors.workers.driver import WorkerKind

_NOTICES = {"permission_prompt": Step.PERMISSION, "elicitation_dialog": Step.QUESTION}


class Copilot(Connector):
    name = "copilot"
    title = "Copilot CLI"
    marks = ("COPILOT_CLI",)
    folder_variables = ("COPILOT_HOME",)
    programs = ("copilot",)
    program_paths = ("@github/copilot/",)
    tested = "1.0.102"
    lacks = all_but(
        Capability.STATE,
        Capability.WAITING,
        Capability.WORKER,
        reason="petbridge knows neither its screen nor its files.",
    ) | {Capability.ERROR: "Its hooks report a failed turn only with `-p`."}
    # Not preToolUse, where any fault denies the tool, nor permissionRequest, which comes before
    # the user's own rules and so does not mean that anyone is asked.
    steps: ClassVar = {
        "sessionStart": Step.START,
        "userPromptSubmitted": Step.PROMPT,
        "notification": Step.NOTHING,
        "postToolUse": Step.TOOL_END,
        "postToolUseFailure": Step.TOOL_END,
        "agentStop": Step.STOP,
        "errorOccurred": Step.FAILURE,
        # It is the same for /clear and for leaving.
        "sessionEnd": Step.CLEAR,
    }
    fields: ClassVar = {"session_id": "sessionId", "tool": "toolName", "request": "toolArgs"}

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "notification":
            return _NOTICES.get(text(payload.get("notification_type")), Step.NOTHING)
        if name == "errorOccurred" and payload.get("recoverable") is True:
            return Step.NOTHING
        if name == "sessionEnd" and payload.get("reason") in ("error", "timeout"):
            return Step.FAILURE
        return super().step(name, payload)

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.workers.acp import Acp
        from petbridge.connectors.workers.driver import WorkerKind, runs

        class CopilotAcp(Acp):
            error_prefix = "Error: "

        return WorkerKind(
            CopilotAcp, runs("copilot", "--acp", ask_env={"COPILOT_ALLOW_ALL": "false"})
        )

    def folder(self) -> Path:
        return path_from("COPILOT_HOME", ".copilot")

    def parts(self, setup: Setup) -> list[Part]:
        hook = {"type": "command", "timeoutSec": HOOK_TIMEOUT}
        hooks = {event: [hook | {"bash": setup.command(self.name, event)}] for event in self.steps}
        content = json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"
        return [own_file(setup.within(".github", self.folder()) / "hooks/petbridge.json", content)]


CONNECTOR = Copilot()
