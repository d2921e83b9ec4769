"""The wire formats of model endpoints, and a client for them."""
