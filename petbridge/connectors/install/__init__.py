"""Putting our entries into a user's files, and taking them out again."""
