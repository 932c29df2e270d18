"""Each agent's state: evidence from its hooks, terminal, files and process in, state out."""
