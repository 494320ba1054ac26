"""Reading tables, writing assignments, and the run's folder."""
