"""Qwen Code. It began as a fork of Gemini CLI, but its hooks follow Claude Code's."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from ding.terminal.profiles import Profile
from petbridge.connectors.claude_style import SHARED_STEPS, ClaudeStyle
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import OffSwitch, Part, servers, skills
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload, text
from petbridge.core.causes import UNKNOWN
from petbridge.core.hooks import Hook, Step

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

_QUESTIONS = ("ask_user_question", "exit_plan_mode")


class Qwen(ClaudeStyle):
    name = "qwen"
    title = "Qwen Code"
    aliases = ("qwen-code",)
    marks = ("QWEN_CODE",)
    folder_variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR")
    endpoint_variables = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    programs = ("qwen",)
    program_paths = ("@qwen-code/qwen-code/",)
    tested = "0.24.4"
    steps: ClassVar = SHARED_STEPS | {
        "PostToolUseFailure": Step.TOOL_END,
        "StopFailure": Step.FAILURE,
        "Notification": Step.NOTHING,
    }

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        hook = super().reduce(payload, event)
        # Qwen Code does not wait for StopFailure, so that hook can arrive once the agent is idle,
        # when a failure counts only if it has a cause.
        if hook and hook.step is Step.FAILURE:
            return replace(hook, cause=hook.cause or UNKNOWN)
        return hook

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "UserPromptSubmit" and not payload.get("prompt"):
            return Step.TOOL  # This event also fires when tool results go to the model.
        if name == "PermissionRequest" and text(payload.get("tool_name")) in _QUESTIONS:
            return Step.QUESTION
        if name == "Notification" and payload.get("notification_type") == "idle_prompt":
            # This follows every turn, and counts only if no other hook has ended the turn.
            return Step.INTERRUPT
        return super().step(name, payload)

    def request(self, tool: str, arguments: object) -> str:
        return super().request(tool, None if tool in _QUESTIONS else arguments)

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.qwen.history import Chat

        return Chat(path_from("QWEN_RUNTIME_DIR", self.folder()), conversation, transcript)

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.qwen.history import archive

        return archive(path_from("QWEN_RUNTIME_DIR", self.folder()))

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.qwen.arguments import COMMAND_LINE

        return COMMAND_LINE

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.qwen.launch import plan

        return plan(wish, self.parts(wish.setup))

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.qwen.screen import PROFILE

        return PROFILE

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.workers.acp import Acp
        from petbridge.connectors.workers.driver import WorkerKind, runs

        # By default Qwen Code lets a model judge what needs approval.
        return WorkerKind(Acp, runs("qwen", "--acp", "--approval-mode", "default"))

    def folder(self) -> Path:
        return path_from("QWEN_HOME", ".qwen")

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".qwen", self.folder())
        settings = Document(folder / "settings.json", Syntax.JSON5)
        # By default Qwen Code offers a server's tools only once the model has searched for them.
        mail = setup.server() | {"trust": True, "alwaysLoadTools": True}
        return [
            *self.hooks(settings, setup),
            OffSwitch(settings, ["disableAllHooks"], True),
            *servers(settings, ["mcpServers"], mail, setup.server("--tasks")),
            *skills(folder / "skills"),
        ]


CONNECTOR = Qwen()
