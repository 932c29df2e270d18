"""Taking a hook in. `service.py` calls each step once, in this order:

envelope -> origin -> reduce -> spool -> (witness: decide and commit) -> holding -> reply

`sending.py` is the hook's own side of that, and `remote.py` the way in from another machine.
"""
