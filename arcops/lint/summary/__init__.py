"""Read one file, in one pass, into the summary that `terms` describes."""
