"""A real ntfy server, and what a phone would get from it."""

import json
import subprocess

import httpx

from tests.support.programs import free_port, need
from tests.support.waiting import PATIENCE, wait_until


class Phone:
    def __init__(self, machine):
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}/agents"
        (machine.root / "ntfy.yml").write_text(
            f"listen-http: {self._address}\nvisitor-request-limit-burst: 100000\n"
        )
        command = [need("ntfy"), "serve", "--config", machine.root / "ntfy.yml"]
        machine.spawn(*command, stderr=subprocess.DEVNULL)
        self.http = httpx.Client(trust_env=False, timeout=PATIENCE, verify=False)
        wait_until(self._is_up)

    def _is_up(self):
        try:
            return self.http.get(f"http://{self._address}/v1/health")
        except httpx.ConnectError:
            return False

    def got(self, event="message"):
        lines = self.http.get(f"{self.url}/json?poll=1").raise_for_status().text.split("\n")
        return [push for push in map(json.loads, filter(None, lines)) if push["event"] == event]

    def wait_for(self, count, event="message"):
        wait_until(lambda: len(self.got(event)) >= count, self.got)
        return self.got(event)[count - 1]

    def press(self, button, **changes):
        body = json.dumps(json.loads(button["body"]) | changes)
        headers = {"Host": "hub.example"}
        return self.http.request(button["method"], button["url"], content=body, headers=headers)
