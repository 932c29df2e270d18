"""Working with agents by name: start, prompt, wait, read, stop and resume."""
