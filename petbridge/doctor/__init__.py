"""The checks behind `petbridge doctor`. Each tries the real thing and says how to fix it."""

__all__: list[str] = []
