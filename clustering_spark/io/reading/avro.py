"""Avro files, matched by column name as Parquet's are. Spark takes one file's columns for all."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from clustering_spark.engine.files import literal
from clustering_spark.errors import InputError
from clustering_spark.io.reading.files import Files


def read_avro(files: Files, source: str) -> DataFrame:
    # First, so that a missing connector is reported before any header is read.
    df = files.load(files.reader(source))
    with ThreadPoolExecutor(16) as pool:
        examples = dict(
            zip(pool.map(files.storage.avro_schema, files.uris), files.uris, strict=True)
        )
    examples.pop(None, None)
    if len(examples) < 2:
        return df
    paths = (literal(files.storage.path_of(uri)) for uri in examples.values())
    schemas: list[DataType] = [files.reader(source).load(path).schema for path in paths]
    merged = reduce(merge_types, schemas)
    assert isinstance(merged, StructType)
    return files.load(files.reader(source).schema(merged))


def merge_types(a: DataType, b: DataType, name: str = "") -> DataType:
    """A type that holds the fields of both. `name` is the column's, for the message."""
    if isinstance(a, StructType) and isinstance(b, StructType):
        fields = {field.name.lower(): (field.name, field.dataType) for field in a}
        for field in b:
            spelled, kind = fields.get(field.name.lower(), (field.name, field.dataType))
            inner = f"{name}.{spelled}" if name else spelled
            fields[field.name.lower()] = spelled, merge_types(kind, field.dataType, inner)
        return reduce(lambda struct, field: struct.add(*field), fields.values(), StructType())
    if isinstance(a, ArrayType) and isinstance(b, ArrayType):
        return ArrayType(merge_types(a.elementType, b.elementType, name))
    if isinstance(a, MapType) and isinstance(b, MapType):
        return MapType(a.keyType, merge_types(a.valueType, b.valueType, name))
    if a != b:
        raise InputError(
            f'The files give the column "{name}" different types: {a.simpleString()} and '
            f"{b.simpleString()}. Write them with one schema."
        )
    return a
