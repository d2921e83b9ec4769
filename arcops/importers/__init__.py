"""Other tools' files, and rows in memory, read into one table of trials."""
