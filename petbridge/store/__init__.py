"""The hub's SQLite database and its numbered migrations."""

__all__: list[str] = []
