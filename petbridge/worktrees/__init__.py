"""Git worktrees for agents: making one, showing its work, merging that, and removing it."""
