"""Kilo's CLI: a fork of OpenCode that keeps its plugins, its database and its screen."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ding.terminal.profiles import Profile
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.vendors.opencode import OpenCode

if TYPE_CHECKING:
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.launching import LaunchRequest, Plan


class Kilo(OpenCode):
    name = "kilo"
    title = "Kilo"
    aliases = ("kilocode",)
    marks = ("KILO_PID",)
    folder_variables = ("XDG_DATA_HOME", "KILO_DB")
    endpoint_variables = (*OpenCode.endpoint_variables, "KILO_API_URL")
    programs = ("kilo", "kilocode")
    tested = "7.7.7"

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.kilo.channel import KiloPlugin

        return (KiloPlugin(),)

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        plan = super().launch(wish)
        if not (plan and wish.connect & {Feature.HOOKS, Feature.MCP}):
            return plan
        # Kilo would otherwise join a running daemon, which has none of this launch's settings.
        env = plan.launch.env | {"KILO_NO_DAEMON": "1"}
        return plan._replace(launch=replace(plan.launch, env=env))

    def is_shared(self, arguments: Sequence[str]) -> bool:
        return "daemon" in arguments[:1] or super().is_shared(arguments)

    def command_line(self) -> "CommandLine":
        line = super().command_line()
        return replace(
            line,
            switches=f"{line.switches} --cloud-fork --yolo --dangerously-skip-permissions",
            valued=f"{line.valued} --worktree",
            once=f"{line.once} --cloud-fork --worktree",
            subcommands=f"{line.subcommands} cloud config console daemon help profile remote "
            "roll-call worktree",
        )

    def profile(self) -> Profile:
        return replace(super().profile(), name=self.name, programs=self.programs)


CONNECTOR = Kilo()
