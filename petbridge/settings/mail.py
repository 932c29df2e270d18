"""What a command needs to find its mail, with or without a hub. Cheap to import."""

import os
from pathlib import Path

from ding.mail.inbox import default_root
from ding.paths import state_home
from petbridge.settings.effective import effective_table

MAX_PER_HOUR = 60


def mail_root() -> Path:
    return default_root(effective_table(state_home(), "ding").get("root"))


def max_per_hour() -> int:
    return int(effective_table(state_home(), "ding").get("max_per_hour") or MAX_PER_HOUR)


def own_name() -> str | None:
    return os.environ.get("ST_AGENT") or None
