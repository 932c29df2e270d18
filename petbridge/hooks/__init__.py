"""Taking a hook in. `service.py` calls each step once, in this order:

envelope -> origin -> reduce -> spool -> (witness: decide and commit) -> holding -> reply

`sending.py` runs in the hook's own process, and `remote.py` handles hooks from another machine.
"""
