"""Codex's real shared daemon. Tests do without it where they can, since it copies 400 MB."""


def let_it_start_its_daemon(machine):
    """As by default: the first plain `codex` starts it, and later ones join."""
    config = machine.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("daemon_auto_start = false\n", ""))
