"""The sessions that petbridge starts. They are built on `ding.session`."""

__all__: list[str] = []
