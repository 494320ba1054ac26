"""Which files a path stands for, what their start holds and which format they have."""

import re
from contextlib import closing
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from clustering_spark.engine.files import literal
from clustering_spark.errors import InputError
from clustering_spark.io.reading.failures import corrupt, file_name
from clustering_spark.io.reading.heads import peek

_HEAD_LINES = 30
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSED = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zstd?)$", re.IGNORECASE)
_EXTENSIONS = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("libsvm", "svm"), "libsvm"),
    "orc": "orc",
    "avro": "avro",
}
_SIGNATURES = {b"PAR1": "parquet", b"ORC\n": "orc", b"Obj\x01": "avro"}
_LIBSVM_LINE = re.compile(r"[-+\d.eE]+(\s+\d+:[-+\d.eE]+)+\s*")


class Files:
    """The files under a path, as Spark will read them."""

    def __init__(self, spark: SparkSession, path: str, options: dict[str, str]) -> None:
        self.spark, self._options = spark, dict(options)
        jvm: Any = spark.sparkContext._jvm
        self._jvm = jvm
        self._conf = spark._jsparkSession.sessionState().newHadoopConfWithOptions(
            jvm.PythonUtils.toScalaMap(options)
        )
        # A name such as "data[1].csv" is a pattern only if nothing has that very name.
        self.path = literal(path) if self._exists(path) else path
        self.is_delta = self._exists(f"{path}/_delta_log")
        self.uris, self.partitions = self._list()
        if not any(key.lower() == "recursivefilelookup" for key in options):
            self._miss_no_file(path)
        if not self.uris:
            raise InputError(
                f"{path} is empty: it holds no data file. Spark passes over names that start "
                'with "_" or ".".'
            )

    def reader(self, source: str) -> DataFrameReader:
        return self.spark.read.format(source).options(**self._options)

    def load(self, reader: DataFrameReader) -> DataFrame:
        """Read the files, with a folder such as store=007 giving "007" and not 7."""
        values = (value for uri in self.uris for value in partition_values(uri).items())
        padded = {key for key, value in values if re.fullmatch(r"0\d+", value or "")}
        df = reader.load(self.path)
        if not padded.intersection(self.partitions):
            return df
        fields = [StructField(f.name, StringType()) if f.name in padded else f for f in df.schema]
        return reader.schema(StructType(fields)).load(self.path)

    def detect_format(self, encoding: str) -> str:
        """The format by the files' extensions, or failing that by the first one's content."""
        if self.is_delta:
            return "delta"
        by_format = {_EXTENSIONS.get(_extension(uri)): uri for uri in self.uris}
        formats = {
            name or self._format_by_content(uri, encoding): uri for name, uri in by_format.items()
        }
        if len(formats) > 1:
            first, second, *_ = map(file_name, formats.values())
            raise InputError(
                f"The input mixes formats: {first} and {second}. Choose the files with a pattern, "
                "such as --input 'folder/*.csv'."
            )
        return next(iter(formats))

    def start(self, uri: str, size: int) -> bytes:
        """Up to `size` bytes from the start of a file, decompressed."""
        path = self._hadoop_path(uri)
        with closing(path.getFileSystem(self._conf).open(path)) as stream:
            if (codec := self._codecs.getCodec(path)) is None:
                return bytes(stream.readNBytes(size))
            try:
                with closing(codec.createInputStream(stream)) as unpacked:
                    return bytes(unpacked.readNBytes(size))
            except Py4JJavaError as error:
                raise InputError(corrupt(file_name(uri), str(error.java_exception))) from None

    def parquet_schema(self, uri: str) -> str:
        """The schema in a file's footer, in Parquet's own notation."""
        parquet = self._jvm.org.apache.parquet.hadoop
        file = parquet.util.HadoopInputFile.fromPath(self._hadoop_path(uri), self._conf)
        with closing(parquet.ParquetFileReader.open(file)) as reader:
            return str(reader.getFileMetaData().getSchema().toString())

    @cached_property
    def _codecs(self) -> Any:
        return self._jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)

    def _hadoop_path(self, uri: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self._jvm.java.net.URI(uri))

    def _exists(self, path: str) -> bool:
        found = self._jvm.org.apache.hadoop.fs.Path(path)
        return bool(found.getFileSystem(self._conf).exists(found))

    def _list(self, **options: str) -> tuple[list[str], list[str]]:
        listed = self.reader("text").options(**options).schema("_line string").load(self.path)
        return sorted(listed.inputFiles()), listed.columns[1:]

    def _miss_no_file(self, path: str) -> None:
        """Spark passes in silence over subfolders, and over files that lie beside partitions."""
        if not self.partitions:
            every, _ = self._list(recursiveFileLookup="true")
            if len(every) > len(self.uris):
                self.uris, self._options["recursiveFileLookup"] = every, "true"
        for uri in self.uris:
            if not partition_values(uri).keys() >= set(self.partitions):
                raise InputError(
                    f"{path} mixes folders named KEY=VALUE with other files, and Spark would pass "
                    f"over {file_name(uri)}. Choose the files with a pattern, or read them all "
                    "with --read-option recursiveFileLookup=true."
                )

    def _format_by_content(self, uri: str, encoding: str) -> str:
        if (signature := self.start(uri, 4)) in _SIGNATURES:
            return _SIGNATURES[signature]
        text, _ = peek(self, uri, encoding)
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            return "json"
        lines = [line.strip() for line in text.splitlines()[:_HEAD_LINES]]
        # A line may hold a label alone, and the last one here may be cut short.
        pairs = [line for line in lines[:-1] or lines if ":" in line and not line.startswith("#")]
        return "libsvm" if pairs and all(map(_LIBSVM_LINE.fullmatch, pairs)) else "csv"


def partition_values(uri: str) -> dict[str, str | None]:
    """The values that folders named KEY=VALUE give to a file's rows."""
    pairs = re.findall(r"([^/=]+)=([^/]*)(?=/)", unquote(uri))
    return {unquote(key): None if value == _NULL_FOLDER else unquote(value) for key, value in pairs}


def _extension(uri: str) -> str:
    return _COMPRESSED.sub("", uri).rpartition(".")[2].lower()
