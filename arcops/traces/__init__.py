"""A run as data, and the only definitions of "the same", of a decision, and of agreement, flips and cascade."""
