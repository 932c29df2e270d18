"""Other hosts, over SSH. The near side asks; the far side only replies and reports."""
