"""The back end for classic Spark."""
