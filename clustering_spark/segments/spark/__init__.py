"""Events and items in DataFrames of classic Spark."""
