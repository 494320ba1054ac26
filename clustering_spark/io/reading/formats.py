"""Which format a file has, by its name or failing that by its content."""

import re

from clustering_spark.errors import InputError
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.heads import peek

_HEAD_LINES = 30
_HEAD_BYTES = 1024
_COMPRESSED = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zstd?)$", re.IGNORECASE)
_EXTENSIONS = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("libsvm", "svm"), "libsvm"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    **{name: name for name in ("orc", "avro", "geojson", "npy", "npz")},
}
_SIGNATURES = {
    b"PAR1": "parquet",
    b"ORC": "orc",
    b"Obj\x01": "avro",
    b"\x93NUMPY": "npy",
    b"ARROW1": "arrow",
    b"\x89HDF": "hdf5",
    b"SQLite format 3": "sqlite",
}
# Tells those from a header such as "ORCID,year".
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LIBSVM_LINE = re.compile(r"[-+\d.eE]+(\s+\d+:[-+\d.eE]+)+\s*")
_GEOJSON = re.compile(rb'\A[^[]*"type"\s*:\s*"FeatureCollection"')
# Formats that hold tables, and that no job reads: what each is, and the way to one that they do.
_FOREIGN = {
    "arff": (
        "Weka's ARFF",
        'pandas.DataFrame(scipy.io.arff.loadarff(FILE)[0]).to_parquet("rows.parquet")',
    ),
    "npy": (
        "NumPy's .npy",
        'pandas.DataFrame({"features": list(numpy.load(FILE))}).to_parquet("rows.parquet")',
    ),
    "npz": (
        "NumPy's .npz",
        'pandas.DataFrame({"features": list(numpy.load(FILE)[NAME])}).to_parquet("rows.parquet")',
    ),
    "geojson": ("GeoJSON", "ogr2ogr rows.csv FILE -lco GEOMETRY=AS_XY"),
    "arrow": ("Arrow's or Feather", 'pandas.read_feather(FILE).to_parquet("rows.parquet")'),
    "hdf5": ("HDF5", 'pandas.read_hdf(FILE).to_parquet("rows.parquet")'),
    "sqlite": ("SQLite's", "sqlite3 -csv -header FILE 'select * from TABLE' > rows.csv"),
}


def detect_format(files: Files, options: ReadOptions) -> str:
    """One file of each extension speaks for the others."""
    by_extension = {format_by_name(uri): uri for uri in files.uris}
    formats = {_format(files, uri, name, options): uri for name, uri in by_extension.items()}
    if len(formats) > 1:
        first, second, *_ = map(file_name, formats.values())
        raise InputError(
            f"The input mixes formats: {first} and {second}. Choose the files with a pattern, "
            "such as --input 'folder/*.csv'."
        )
    ((name, uri),) = formats.items()
    if name in _FOREIGN:
        what, conversion = _FOREIGN[name]
        raise InputError(
            f"{file_name(uri)} is in {what} format, which jobs do not read. Convert it to Parquet "
            f"or CSV, as with: {conversion}"
        )
    return name


def format_by_name(uri: str) -> str | None:
    return _EXTENSIONS.get(_COMPRESSED.sub("", uri).rpartition(".")[2].lower())


def _format(files: Files, uri: str, by_name: str | None, options: ReadOptions) -> str:
    if by_name not in (None, "json"):
        return str(by_name)
    start = files.start(uri, _HEAD_BYTES)
    if _GEOJSON.match(start):
        return "geojson"
    if by_name:
        return by_name
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature) and _NOT_TEXT.search(start):
            return name
    text, _ = peek(files, uri, options.text_encoding)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return "json"
    # With its declarations skipped, an ARFF file is CSV.
    if re.match(r"(?i)\s*(%.*\n\s*)*@relation\s", text) and not options.skipLines:
        return "arff"
    lines = [line.strip() for line in text.splitlines()[:_HEAD_LINES]]
    # A line may hold a label alone, and the last one here may be cut short.
    pairs = [line for line in lines[:-1] or lines if ":" in line and not line.startswith("#")]
    return "libsvm" if pairs and all(map(_LIBSVM_LINE.fullmatch, pairs)) else "csv"
