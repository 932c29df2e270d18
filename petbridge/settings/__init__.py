"""A frozen struct for each table of the config file."""

__all__: list[str] = []
