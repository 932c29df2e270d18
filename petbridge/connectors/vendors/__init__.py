"""A module or a folder per vendor, named as its connector is. Each defines `CONNECTOR`.

Every hook loads its vendor's `__init__.py`, so that file imports anything heavy (Trio, a channel,
a worker) only inside the method that needs it.
"""
