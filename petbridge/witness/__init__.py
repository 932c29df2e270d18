"""Works out each agent's state from the evidence of its hooks, terminal, files and process."""
