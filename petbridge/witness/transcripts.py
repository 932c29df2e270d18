"""Moved to `petbridge.connectors.records`."""

from petbridge.connectors.records import read_from, size_of

__all__ = ["read_from", "size_of"]
