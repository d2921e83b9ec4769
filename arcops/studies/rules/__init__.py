"""Learning guidelines from fragile steps, and evaluating them on fresh runs."""
