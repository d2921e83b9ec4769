"""Reading results into one table of trials, from files as people save them or from rows in memory."""
