"""The desk pet: what it does, what it looks like, and its desktop window."""
