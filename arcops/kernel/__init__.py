"""A small agent loop, built on the public door only."""
