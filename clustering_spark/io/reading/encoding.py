"""Bytes to text, in the stated encoding and no other."""

import codecs

from clustering_spark.errors import InputError

_WIDE = ("utf-16", "utf-32")


def codec_for(encoding: str, start: bytes) -> str:
    """The codec that decodes any part of a file: for UTF-16 and -32, with its byte order."""
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(
            f'--encoding "{encoding}" is not an encoding. Try utf-8, cp1252 or utf-16.'
        ) from None
    if name in _WIDE:
        return f"{name}-be" if start.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
    return name.removesuffix("-sig")


def decode(content: bytes, codec: str, file: str, *, complete: bool = True) -> str:
    """Decode strictly. Unless `complete`, the content may stop inside a character."""
    try:
        return codecs.getincrementaldecoder(codec)().decode(content, complete)
    except UnicodeDecodeError:
        raise not_encoded(file, codec) from None


def decode_start(content: bytes, codec: str, file: str, *, complete: bool) -> str:
    """Decode a file's start, and refuse what a codec would accept only to garble it."""
    text = decode(content, codec, file, complete=complete)
    # UTF-16 puts a zero byte beside every digit and line end; other text has next to none.
    is_wide = b"\0" in content if codec.startswith(_WIDE) else 5 * text.count("\0") > len(text)
    # A one-byte codec accepts nearly anything, while valid UTF-8 is no accident.
    as_utf8 = content.decode("utf-8", "replace")[:-1]
    is_utf8 = len(text) == len(content) and not as_utf8.isascii() and "\ufffd" not in as_utf8
    if content and (is_utf8 or is_wide != codec.startswith(_WIDE)):
        raise not_encoded(file, codec)
    return text.removeprefix("\ufeff")


def not_encoded(file: str, codec: str) -> InputError:
    return InputError(
        f"{file} is not {codec} text. Give its encoding with --encoding, such as utf-8, cp1252 or "
        "utf-16; if it is not text, give its --format."
    )
