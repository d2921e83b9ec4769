"""Puts the door into an agent that was written without it."""
