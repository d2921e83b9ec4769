"""Resampling the decisions of one trajectory, to find the fragile ones."""
