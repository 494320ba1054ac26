"""Bytes to text, in the stated encoding and no other."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from clustering_spark.errors import InputError
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.limits import MAX_LINE_BYTES

if TYPE_CHECKING:
    from clustering_spark.io.reading.files import Files

_HEAD_LINES = 30
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or give a workbook --format xlsx",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or compress it with gzip",
    b"\x1f\x8b": "compressed with gzip. Give it a name that ends in .gz, in lower case",
}


def decode(chunks: Iterable[bytes], codec: str, file: str) -> Iterator[str]:
    """The text of consecutive chunks, less the byte-order marks of the files joined in them."""
    try:
        for text in codecs.iterdecode(chunks, codec):
            yield text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    except UnicodeDecodeError:
        raise _not_encoded(file, codec) from None


def split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def peek(files: "Files", uri: str, encoding: str, size: int = 1 << 16) -> tuple[str, str]:
    """Enough whole lines of a file to show its layout, and the codec for any part of it."""
    content, file = files.start(uri, size), file_name(uri)
    for signature, advice in _UNREADABLE.items():
        if content.startswith(signature):
            raise InputError(f"{file} is {advice}.")
    codec = codecs.lookup(encoding).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec += "-be" if content.startswith("\ufeff".encode(f"{codec}-be")) else "-le"
    text = next(decode([content], codec, file), "")
    if _is_garbled(content, text, codec):
        raise _not_encoded(file, codec)
    if len(content) < size:
        return text, codec
    if max(text.count("\n"), text.count("\r")) < _HEAD_LINES and size < MAX_LINE_BYTES:
        return peek(files, uri, encoding, 12 * size)
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text, codec


def _is_garbled(content: bytes, text: str, codec: str) -> bool:
    """Many codecs accept nearly any bytes; but zero bytes, and valid UTF-8, are no accident."""
    if codec.startswith(("utf-16", "utf-32")):
        return bool(content) and b"\0" not in content
    as_utf8 = content.decode("utf-8", "replace")[:-1]
    is_utf8 = len(text) == len(content) and not as_utf8.isascii() and "\ufffd" not in as_utf8
    return is_utf8 or 5 * text.count("\0") > len(text)


def _not_encoded(file: str, codec: str) -> InputError:
    return InputError(
        f"{file} is not {codec} text. Give its encoding with --encoding, such as utf-8, cp1252 or "
        "utf-16; if it is not text, give its --format."
    )
