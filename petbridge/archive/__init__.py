"""All conversations on this machine, read outside the hub: their tokens, and searching them."""
