"""The back end for tables in this process: pandas, NumPy and plain Python."""
