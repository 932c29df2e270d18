"""The sessions that petbridge starts. `ding.session` is what a session is made of."""

__all__: list[str] = []
