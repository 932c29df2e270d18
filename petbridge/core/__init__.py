"""Events, agents, notifications and approvals: decisions with no I/O, time passed in."""

__all__: list[str] = []
