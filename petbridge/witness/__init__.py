"""Learning what each agent is doing, from its hooks, terminal, transcript and process."""
