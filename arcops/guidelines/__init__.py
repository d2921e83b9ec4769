"""Short rules for an agent: their file, the search that finds them, and their place in a prompt."""
