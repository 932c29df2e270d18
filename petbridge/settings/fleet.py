"""The `[fleet]` table."""

from pathlib import Path

from petbridge.settings.fields import Secret, Table, check_url


class Fleet(Table, frozen=True, kw_only=True):
    broker: str = ""
    username: str = ""
    password: Secret = Secret()
    ca: Path | None = None
    home_assistant: bool = False

    def __post_init__(self) -> None:
        if self.broker:
            check_url("broker", self.broker, ("mqtt", "mqtts"))
        elif self.home_assistant:
            raise ValueError("home_assistant needs a broker")
        if "@" in self.broker:
            raise ValueError("give the login as username and password, not inside broker")
        if self.ca and not self.broker.startswith("mqtts:"):
            raise ValueError("ca is for TLS: start broker with mqtts://")
        if self.password and not self.username:
            raise ValueError("password needs a username")
