"""Delegated work: tasks, their attempts, and the workers that do them."""
