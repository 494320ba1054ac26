"""The text at the start of a file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from clustering_spark.errors import InputError
from clustering_spark.io.reading.encoding import codec_for, decode_start
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.limits import MAX_LINE_BYTES, check_line

if TYPE_CHECKING:
    from clustering_spark.io.reading.files import Files

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or compress it with gzip",
    b"\x1f\x8b": "compressed with gzip. Give it a name that ends in .gz, in lower case",
}


@dataclass(frozen=True)
class Head:
    """The first whole lines of a text file."""

    file: str
    text: str
    codec: str


def peek(files: "Files", uri: str, encoding: str) -> tuple[str, str]:
    """The text in a file's first bytes, and its codec."""
    return _decoded(files.start(uri, _HEAD_BYTES), _HEAD_BYTES, file_name(uri), encoding)


def read_head(files: "Files", uri: str, encoding: str) -> Head:
    """Enough whole lines of a file to show its layout."""
    file, size = file_name(uri), _HEAD_BYTES
    while True:
        content = files.start(uri, size)
        text, codec = _decoded(content, size, file, encoding)
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        check_line(max(map(len, lines)), file)
        if len(content) < size:
            return Head(file, text, codec)
        if len(lines) > _HEAD_LINES or size > MAX_LINE_BYTES:
            return Head(file, text[: len(text) - len(lines[-1])], codec)
        size *= 12


def _decoded(content: bytes, asked: int, file: str, encoding: str) -> tuple[str, str]:
    for signature, advice in _UNREADABLE.items():
        if content.startswith(signature):
            raise InputError(f"{file} is {advice}.")
    codec = codec_for(encoding, content)
    return decode_start(content, codec, file, complete=len(content) < asked), codec
