"""Which columns are features, and their preprocessing."""
