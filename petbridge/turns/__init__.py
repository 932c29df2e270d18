"""Getting notices and prompts into agents: the queue, the choice of channel, and receipts."""
