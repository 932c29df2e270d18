"""Named ptys: the session host that keeps each, and the ways to reach it."""
