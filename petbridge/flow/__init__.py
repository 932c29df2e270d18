"""The one path of every change: decide, commit, then publish."""

__all__: list[str] = []
