"""See what every coding agent is doing, and reach the one that sits idle."""

__all__ = ["__version__"]

__version__ = "0.1.0"
