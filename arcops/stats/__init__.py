"""Statistics. Pure: no I/O and no entropy."""
