"""Nous Research's Hermes Agent, through the plugin in hooks/plugins/hermes."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from petbridge.connectors.capabilities import Capability, all_but
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import Item, OffSwitch, Part, plugin
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Step


class Hermes(Connector):
    name = "hermes"
    title = "Hermes"
    marks = ("HERMES_SESSION_ID",)
    folder_variables = ("HERMES_HOME",)
    programs = ("hermes",)
    program_paths = ("hermes_cli.main",)
    tested = "0.19.0"
    per_project = False
    lacks = all_but(
        Capability.STATE,
        Capability.WAITING,
        Capability.ERROR,
        reason="Its hooks only observe, and petbridge knows neither its screen nor its files.",
    )
    steps: ClassVar = {
        "pre_llm_call": Step.PROMPT,
        "post_tool_call": Step.TOOL_END,
        "pre_approval_request": Step.PERMISSION,
        "post_approval_response": Step.TOOL_END,
        "api_request_error": Step.FAILURE,
        # Despite its name, this event fires at the end of every turn.
        "on_session_end": Step.STOP,
        "on_session_reset": Step.START,
        "on_session_finalize": Step.END,
    }

    def step(self, name: str, payload: Payload) -> Step | None:
        if payload.get("surface") == "smart" or payload.get("will_retry"):
            # A model decides the approval, or Hermes retries: no person is needed.
            return Step.NOTHING
        if name == "on_session_end" and payload.get("interrupted"):
            return Step.INTERRUPT
        if name == "on_session_end" and not payload.get("completed"):
            return Step.FAILURE
        if name == "on_session_finalize" and payload.get("reason") != "shutdown":
            return Step.CLEAR
        return super().step(name, payload)

    def is_shared(self, arguments: Sequence[str]) -> bool:
        return "gateway" in arguments

    def folder(self) -> Path:
        return path_from("HERMES_HOME", ".hermes")

    def parts(self, setup: Setup) -> list[Part]:
        config = Document(self.folder() / "config.yaml", Syntax.YAML)
        return [
            *plugin("hermes", self.folder() / "plugins/petbridge", setup),
            Item(config, ["plugins", "enabled"], "petbridge"),
            OffSwitch(config, ["plugins", "disabled"], "petbridge"),
        ]


CONNECTOR = Hermes()
