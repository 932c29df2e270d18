"""A file for each real program, named as its connector is, whose `AGENT` is a `RealAgent`."""
