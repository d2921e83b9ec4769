"""HTTP as draws: one exchange, and an adapter for each client library."""
