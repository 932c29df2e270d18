"""A mock model, as a test sees it. `mock_model` is the server."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.mock_script import Request
from tests.support.waiting import wait_until

TOP = Path(__file__).parents[2]


class Model:
    """A mock model's process, and what it has been asked."""

    def __init__(self, machine, api, name):
        self._folder = machine.root / f"model-{name}"
        self._folder.mkdir()
        self._log = self._folder / "requests.jsonl"
        self._log.touch()
        command = [sys.executable, "-m", "tests.support.mock_model", api, self._folder]
        process = machine.spawn(*command, cwd=TOP, stdout=subprocess.PIPE)
        self.pid = process.pid
        self.url = f"http://127.0.0.1:{int(process.stdout.readline())}"

    def requests(self):
        whole_lines = self._log.read_text().split("\n")[:-1]
        return [Request(**json.loads(line)) for line in whole_lines]

    def limit(self, resets):
        """Refuse every request until that Unix time."""
        (self._folder / "limit").write_text(str(int(resets)))

    def refused(self):
        """The prompts that ran into the limit."""
        file = self._folder / "refused.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line)["text"] for line in lines]

    def prompts(self):
        return [request.text for request in self.requests() if request.text]

    def recited(self):
        """The JSON of the last request that ended in RECITE, which has the whole conversation."""
        return (self._folder / "recited.json").read_text()

    def context(self):
        """What hooks have added."""
        return [text for request in self.requests() for text in request.context]

    def tool_results(self):
        return [text for request in self.requests() for text in request.tool_results]

    def wait_for(self, text):
        """The first prompt, context or tool result that has `text` in it."""

        def found():
            everything = self.prompts() + self.context() + self.tool_results()
            return next((each for each in everything if text in each), None)

        return wait_until(found, lambda: f"{text!r} to reach the model: {self.requests()}")

    def on(self, pattern, line):
        r"""Act on `line`, which may hold `\1`, when what is new matches. The first rule wins."""
        with (self._folder / "rules.jsonl").open("a") as rules:
            rules.write(json.dumps([pattern, line]) + "\n")

    def release(self):
        """End the reply to HOLD. Call `hold` before the next one."""
        (self._folder / "release").touch()

    def hold(self):
        (self._folder / "release").unlink(missing_ok=True)
