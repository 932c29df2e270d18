"""Projects and their worktrees: making one, reading and merging its work, and removing it."""
