"""Running an agent many times, each time in a process that no other run has touched."""
