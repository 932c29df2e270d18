"""Sessions, inboxes and the gate between them. Never imports petbridge."""

__all__: list[str] = []
