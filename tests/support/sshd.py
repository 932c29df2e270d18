"""A real `sshd` on loopback, with keys, accounts and config that are all the test's own."""

import os
import shlex
import subprocess

from tests.support.programs import free_port, need
from tests.support.waiting import wait_until

# In a mount namespace of its own, so that this machine's accounts and login records stay as they
# are. OpenSSH finds a home by the passwd entry, and needs a user and a folder to drop rights to.
_START = """
mount --bind "$1/passwd" /etc/passwd && mount -t tmpfs tmpfs /var/log &&
mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$2" -D -e -f "$1/sshd_config"
"""


class Sshd:
    """Logs in to `machine`. `destination` is what follows `ssh` to get there."""

    def __init__(self, machine, shell="/bin/sh"):
        program = os.path.realpath(need("sshd", "scripts/fetch-sshd unpacks one."))
        self.folder = folder = machine.root / "ssh"
        self.port = free_port()
        folder.mkdir()
        for key in ("host", "user", "stranger"):
            keygen = [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        (folder / "passwd").write_text(
            f"tester:*:{os.getuid()}:{os.getgid()}::{machine.home}:{shell}\n"
            "sshd:*:65533:65533::/run/sshd:/bin/false\n"
        )
        variables = machine.env | {"PET_BRIDGE_PORT": "0"}
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PermitRootLogin yes\nPrintMotd no\nPrintLastLog no\nMaxStartups 100\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
        )
        own_user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
        command = ["unshare", *own_user, "--mount", "sh", "-c", _START, "sh", folder, program]
        log = folder / "log"
        with log.open("w") as output:
            machine.spawn(*command, stderr=output)
        wait_until(lambda: "listening" in log.read_text(), log.read_text)
        self.destination = self.client("good")

    def client(self, name, key="user", host_key="host", more=""):
        """A destination that logs in with `key`, and knows the host by `host_key`, if any."""
        config, known = self.folder / f"{name}.config", self.folder / f"{name}.known"
        public = host_key and (self.folder / f"{host_key}.pub").read_text()
        known.write_text(f"[127.0.0.1]:{self.port} {public}" if public else "")
        config.write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nUser tester\nIdentityFile {self.folder / key}\n"
            "IdentitiesOnly yes\nIdentityAgent none\nGlobalKnownHostsFile /dev/null\n"
            f"UserKnownHostsFile {known}\nUpdateHostKeys no\n{more}\n"
        )
        return shlex.join(["box", "-F", str(config)])
