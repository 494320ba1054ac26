"""Writing and reading the small inputs of these tests."""

from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import read_input


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(spark, path, **options):
    """The input, already released, and its rows as tuples."""
    data = read_input(spark, ReadOptions(input=path and str(path), **options))
    rows = [tuple(row) for row in data.df.collect()]
    data.release()
    return data, rows
