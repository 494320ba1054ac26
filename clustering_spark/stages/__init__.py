"""The pyspark.ml bases, the declaring of parameters, and storage."""
