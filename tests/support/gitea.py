"""A real Gitea on loopback, with one user, one repository, and `tea` signed in to it."""

import subprocess

import httpx

from tests.support.programs import free_port, need
from tests.support.waiting import PATIENCE, wait_until

_CONFIG = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    def __init__(self, machine):
        self._machine, port, folder = machine, free_port(), machine.root / "gitea"
        folder.mkdir()
        (config := folder / "app.ini").write_text(_CONFIG.format(folder=folder, port=port))
        gitea, url = (need("gitea"), "--config", config), f"http://127.0.0.1:{port}"
        self._run(*gitea, "migrate")
        user = (*gitea, "admin", "user")
        account = ("--email=t@example.com", "--password=dummy-password")
        self._run(*user, "create", "--username=tester", "--must-change-password=false", *account)
        made = self._run(
            *user, "generate-access-token", "--username=tester", "--scopes=all", "--raw"
        )
        self._token, self._url = made.split()[-1], url
        machine.spawn(*gitea, "web", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(self._is_up)
        self.api("POST", "/user/repos", name="shop")
        self.remote = f"{url}/tester/shop.git"
        (machine.home / ".netrc").write_text(
            f"machine 127.0.0.1 login tester password {self._token}"
        )
        (machine.root / "bin/tea").symlink_to(need("tea"))

    def sign_in(self):
        self._run(need("tea"), "login", "add", "-n", "own", "-u", self._url, "-t", self._token)

    def api(self, method, path, **body):
        options = {"headers": {"Authorization": f"token {self._token}"}, "trust_env": False}
        url = f"{self._url}/api/v1{path}"
        reply = httpx.request(method, url, json=body or None, timeout=PATIENCE, **options)
        return reply.raise_for_status().json()

    def _is_up(self):
        try:
            return self.api("GET", "/version")
        except httpx.ConnectError:
            return False

    def _run(self, *command):
        options = {"env": self._machine.env, "cwd": self._machine.root, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout
