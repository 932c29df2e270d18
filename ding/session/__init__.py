"""Named ptys: the host process that keeps each, and the ways to reach it."""
