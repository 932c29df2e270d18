"""A module per vendor, named as its connector is. Each defines `CONNECTOR`."""
