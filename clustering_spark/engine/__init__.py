"""Passes, the runner, labelling and files: one interface, in memory or on classic Spark."""
