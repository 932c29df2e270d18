"""The former place of `Verdict`."""

from petbridge.core.requests import Verdict

__all__ = ["Verdict"]
