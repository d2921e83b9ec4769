"""The door: the only package that touches the real clock, randomness and scheduling."""
