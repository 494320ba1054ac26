"""Rows, metrics, mergeable statistics, sampling, neighbours and compiling. No Spark."""
