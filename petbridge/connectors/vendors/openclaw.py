"""OpenClaw, through the plugin in hooks/plugins/openclaw."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from petbridge.connectors.capabilities import Capability, all_but
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import AllowListed, OffSwitch, OwnedKey, Part, plugin
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Step


class OpenClaw(Connector):
    name = "openclaw"
    title = "OpenClaw"
    marks = ("OPENCLAW_SHELL",)
    folder_variables = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
    programs = ("openclaw", "openclaw-gateway", "openclaw-agent", "openclaw.mjs")
    program_paths = ("/openclaw/dist/",)
    tested = "2026.9.6"
    per_project = False
    lacks = all_but(
        Capability.STATE,
        Capability.ERROR,
        reason="It is a gateway for chat apps, which petbridge only watches. "
        "It was run as `agent --local`.",
    ) | {Capability.WAITING: "It has no hook for a request."}
    next_step = "Run `openclaw gateway restart` to load the plugin."
    steps: ClassVar = {
        "session_start": Step.START,
        "before_prompt_build": Step.PROMPT,
        "after_tool_call": Step.TOOL_END,
        "agent_end": Step.STOP,
        "session_end": Step.END,
    }

    def step(self, name: str, payload: Payload) -> Step | None:
        if payload.get("trigger") == "heartbeat":
            return None  # OpenClaw's own half-hourly check, which nobody is waiting for.
        if name == "agent_end" and payload.get("stop_reason") == "aborted":
            return Step.INTERRUPT
        if name == "agent_end" and (
            payload.get("success") is False or payload.get("stop_reason") == "error"
        ):
            return Step.FAILURE
        if name == "session_end" and payload.get("reason") == "compaction":
            return Step.NOTHING
        return super().step(name, payload)

    def is_shared(self, arguments: Sequence[str]) -> bool:
        return True

    def folder(self) -> Path:
        return path_from("OPENCLAW_STATE_DIR", ".openclaw")

    def parts(self, setup: Setup) -> list[Part]:
        named = path_from("OPENCLAW_CONFIG_PATH", self.folder() / "openclaw.json")
        config = Document(named, Syntax.JSON5)
        # Without this access the plugin is not told when a turn begins or ends.
        entry = {"enabled": True, "hooks": {"allowConversationAccess": True}}
        return [
            *plugin("openclaw", self.folder() / "extensions/petbridge", setup),
            *plugin("js", self.folder() / "extensions/petbridge", setup),
            OwnedKey(config, ["plugins", "entries", "petbridge"], entry),
            AllowListed(config, ["plugins", "allow"], "petbridge"),
            OffSwitch(config, ["plugins", "enabled"], False),
            OffSwitch(config, ["plugins", "deny"], "petbridge"),
        ]


CONNECTOR = OpenClaw()
