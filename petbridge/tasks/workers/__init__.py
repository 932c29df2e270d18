"""The agent programs that do tasks: a driver for each protocol."""
