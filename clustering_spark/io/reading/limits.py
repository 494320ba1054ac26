"""How large an input's rows may be."""

from clustering_spark.errors import InputError, format_bytes

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 8 << 20
MAX_DEPTH = 50  # Spark's recursion over deeper types can overflow the stack and end the JVM.


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Store the "
            "features as one array column in Parquet, or as LIBSVM."
        )


def check_line(text: str, file: str) -> None:
    if len(text) > MAX_LINE_BYTES and max(map(len, text.splitlines())) > MAX_LINE_BYTES:
        raise InputError(
            f"{file} has a line or a quoted value longer than the limit of "
            f"{format_bytes(MAX_LINE_BYTES)}. Check its line ends and quotes, or use Parquet."
        )


def check_depth(depth: int, file: str) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{file} is nested over {MAX_DEPTH} deep, which is the limit. Flatten it.")
