"""Joins `ding`'s mail to the settings and the connectors."""
