"""GitHub's Copilot CLI."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from ding.terminal.profiles import Profile
from petbridge.connectors.connector import HOOK_TIMEOUT, Connector, Reply
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import Part, own_file, servers, skills
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload, at, text
from petbridge.connectors.vendors.copilot import screen
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

# Endings that are read from the transcript, since no hook reports them in a terminal.
_ENDINGS = {"abort": Step.INTERRUPT, "session.error": Step.FAILURE}
_NOTICES = {"permission_prompt": Step.PERMISSION, "elicitation_dialog": Step.QUESTION}


class Copilot(Connector):
    name = "copilot"
    title = "Copilot CLI"
    marks = ("COPILOT_CLI",)
    folder_variables = ("COPILOT_HOME",)
    endpoint_variables = ("COPILOT_PROVIDER_BASE_URL", "COPILOT_GH_HOST", "GH_HOST")
    programs = ("copilot",)
    program_paths = ("@github/copilot/",)
    tested = "1.0.102"
    starts_with_a_prompt = True
    transcript_tells_state = True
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
        # Copilot sends the same event for /clear and for exiting.
        "sessionEnd": Step.CLEAR,
    }
    fields: ClassVar = {
        "session_id": "sessionId",
        "tool": "toolName",
        "request": "toolArgs",
        "transcript": "transcriptPath",
    }

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        hook = super().reduce(payload, event)
        # Only the hook at a turn's end names the transcript, which is too late.
        if hook and hook.step is Step.PROMPT:
            return replace(hook, transcript=self._events(hook.session_id))
        return hook

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "notification":
            return _NOTICES.get(text(payload.get("notification_type")), Step.NOTHING)
        if name == "errorOccurred" and payload.get("recoverable") is True:
            return Step.NOTHING
        if name == "sessionEnd" and payload.get("reason") in ("error", "timeout"):
            return Step.FAILURE
        return super().step(name, payload)

    def context(self, words: str) -> Reply:
        return {"additionalContext": words}

    def continue_reply(self, words: str) -> Reply:
        return {"decision": "block", "reason": words}

    def reduce_record(self, record: Payload) -> Hook | None:
        name = text(record.get("type"))
        if name not in _ENDINGS or record.get("agentId"):
            return None
        cause = cause_of(at(record, "data", "message"))
        return Hook(source=self.name, name=name, step=_ENDINGS[name], cause=cause)

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.copilot.history import Events

        return Events(transcript or self._events(conversation))

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.copilot.history import archive

        return archive(self.folder())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.copilot.arguments import COMMAND_LINE

        return COMMAND_LINE

    def profile(self) -> Profile:
        return screen.PROFILE

    def paste_objection(self, text: str) -> str:
        return screen.paste_objection(text)

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.copilot.launch import plan

        return plan(wish, self._hooks(wish.setup), _server(wish.setup))

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.copilot.worker import CopilotAcp
        from petbridge.connectors.workers.driver import WorkerKind, runs

        return WorkerKind(
            CopilotAcp, runs("copilot", "--acp", ask_env={"COPILOT_ALLOW_ALL": "false"})
        )

    def folder(self) -> Path:
        return path_from("COPILOT_HOME", ".copilot")

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".github", self.folder())
        config = Document(folder / ("mcp.json" if setup.project else "mcp-config.json"))
        return [
            own_file(folder / "hooks/petbridge.json", self._hooks(setup)),
            *servers(config, ["mcpServers"], _server(setup), _server(setup, "--tasks")),
            *skills(folder / "skills"),
        ]

    def _hooks(self, setup: Setup) -> str:
        hook = {"type": "command", "timeoutSec": HOOK_TIMEOUT}
        hooks = {event: [hook | {"bash": setup.command(self.name, event)}] for event in self.steps}
        return json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"

    def _events(self, conversation: str) -> str:
        from petbridge.connectors.row_fields import is_id

        path = self.folder() / "session-state" / conversation / "events.jsonl"
        return str(path) if is_id(conversation) else ""


def _server(setup: Setup, *flags: str) -> dict[str, Any]:
    return {"type": "local", **setup.server(*flags), "tools": ["*"]}


CONNECTOR = Copilot()
