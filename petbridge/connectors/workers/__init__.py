"""What the vendors' workers share: the driver interface, and the Agent Client Protocol."""
