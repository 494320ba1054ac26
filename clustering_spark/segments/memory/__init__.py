"""Events and items in pandas DataFrames, or in dicts of columns."""
