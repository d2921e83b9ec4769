"""The reference agent, and the simulated shop and model that it runs on."""
