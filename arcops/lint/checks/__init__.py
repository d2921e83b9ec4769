"""The places in a module where entropy gets in."""
