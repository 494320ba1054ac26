"""How large an input's rows may be."""

from clustering_spark.errors import InputError, format_bytes

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 8 << 20


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Store the "
            "features as one array column in Parquet, or as LIBSVM."
        )


def check_line(size: int, file: str) -> None:
    if size > MAX_LINE_BYTES:
        raise InputError(
            f"{file} has a line or a quoted value longer than the limit of "
            f"{format_bytes(MAX_LINE_BYTES)}. Check its line ends and quotes, or use Parquet."
        )
