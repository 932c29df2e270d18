"""Places that events and notifications are sent to: one outbox, and a file for each kind."""

__all__: list[str] = []
