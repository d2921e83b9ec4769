"""Working with tapes: show, diff, blame and fork."""
