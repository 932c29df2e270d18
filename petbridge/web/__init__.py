"""The HTTP app: its routes, access check and pages."""

__all__: list[str] = []
