"""A real terminal for a test to type at and read, on a tmux server of its own.

    terminal = Tmux(machine)
    terminal.run("petbridge pty run --name a -- vim")
    terminal.wait_for("VIM")
    terminal.press("C-\\\\")

It opens on an `sh` prompt, in the machine's project folder, and ends with the machine.
"""

import itertools
import subprocess

from tests.support.programs import need
from tests.support.waiting import PATIENCE, wait_until

PROMPT = "ready$"
_numbers = itertools.count()


class Tmux:
    def __init__(self, machine, cols=100, rows=30, env=None):
        self._machine = machine
        self._env = machine.env | (env or {})
        config = machine.root / "tmux.conf"
        config.write_text("set -g status off\nset -s escape-time 0\nset -g history-limit 20000\n")
        socket = machine.root / f"tmux{next(_numbers)}"
        self._command = [need("tmux"), "-u", "-S", socket, "-f", config]
        shell = ["env", f"PS1={PROMPT} ", f"PATH={self._env['PATH']}", "sh"]
        self.tmux("new-session", "-d", "-x", cols, "-y", rows, *shell)
        self.wait_for(PROMPT)

    def tmux(self, *arguments):
        return subprocess.run(
            [*self._command, *map(str, arguments)],
            capture_output=True,
            check=True,
            encoding="utf-8",
            cwd=self._machine.project,
            env=self._env,
            timeout=PATIENCE,
        ).stdout

    def type(self, text):
        self.tmux("send-keys", "-H", *(f"{byte:x}" for byte in text.encode()))

    def press(self, *keys):
        """By tmux's names, such as Enter, Escape, Up or C-u."""
        self.tmux("send-keys", *keys)

    def run(self, line):
        self.type(line + "\r")

    def resize(self, cols, rows):
        self.tmux("resize-window", "-x", cols, "-y", rows)

    def screen(self, *, colours=False, scrollback=False):
        flags = ["-e"] * colours + ["-S", "-"] * scrollback
        return self.tmux("capture-pane", "-p", *flags)

    def variable(self, name):
        """One of tmux's format variables, such as alternate_on or cursor_x."""
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, text):
        wait_until(lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}")

    def wait_until_gone(self, text):
        wait_until(lambda: text not in self.screen(), lambda: f"no {text!r} in\n{self.screen()}")
