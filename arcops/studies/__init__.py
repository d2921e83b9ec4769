"""Experiments that say how much of a score is noise, and when an endpoint changed."""
