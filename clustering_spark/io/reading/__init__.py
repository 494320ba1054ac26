"""Reading a job's input: any file, folder or table becomes a typed DataFrame with a profile."""

from clustering_spark.io.reading.failures import explain_failure, redact
from clustering_spark.io.reading.input import Input, read_input
from clustering_spark.io.reading.profile import ColumnInfo

__all__ = ["ColumnInfo", "Input", "explain_failure", "read_input", "redact"]
