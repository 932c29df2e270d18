"""Start, watch, prompt, answer and resume your coding agents from one place."""

__all__ = ["__version__"]

__version__ = "0.3.0"
