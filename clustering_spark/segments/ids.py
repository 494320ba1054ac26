"""The hash that stands for an item: Spark's `xxhash64` of its id as text, computed without Spark.

That is XXH64 (Collet, "xxHash fast digest algorithm") of the UTF-8 bytes, with the seed 42.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from clustering_spark.core.jit import jit
from clustering_spark.core.rows import Ints

_SPARK_SEED = 42
_P1 = np.uint64(0x9E3779B185EBCA87)
_P2 = np.uint64(0xC2B2AE3D27D4EB4F)
_P3 = np.uint64(0x165667B19E3779F9)
_P4 = np.uint64(0x85EBCA77C2B2AE63)
_P5 = np.uint64(0x27D4EB2F165667C5)


def hash_text(texts: pa.Array, seeds: Ints | None = None) -> Ints:
    """Spark hashes several columns by seeding each with the hash of those before it."""
    if not len(texts):
        return np.zeros(0, np.int64)
    texts = texts.cast(pa.large_binary()).fill_null(b"")
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    seeds = np.full(len(texts), _SPARK_SEED) if seeds is None else seeds
    hashes = _hash_each(np.frombuffer(content, np.uint8), starts, seeds.astype(np.uint64))
    return hashes.view(np.int64)


@jit
def _hash_each(content: Any, starts: Ints, seeds: Any) -> Any:
    hashes = np.empty(len(seeds), np.uint64)
    for i in range(len(seeds)):
        hashes[i] = _xxh64(content[starts[i] : starts[i + 1]], seeds[i])
    return hashes


@jit
def _xxh64(data: Any, seed: Any) -> Any:
    at, h = 0, seed + _P5
    if len(data) >= 32:
        a, b, c, d = seed + _P1 + _P2, seed + _P2, seed, seed - _P1
        while at + 32 <= len(data):
            a, b = _round(a, _word(data, at, 8)), _round(b, _word(data, at + 8, 8))
            c, d = _round(c, _word(data, at + 16, 8)), _round(d, _word(data, at + 24, 8))
            at += 32
        h = _rotate(a, 1) + _rotate(b, 7) + _rotate(c, 12) + _rotate(d, 18)
        for lane in (a, b, c, d):
            h = (h ^ _round(np.uint64(0), lane)) * _P1 + _P4
    h += np.uint64(len(data))
    while at + 8 <= len(data):
        h = _rotate(h ^ _round(np.uint64(0), _word(data, at, 8)), 27) * _P1 + _P4
        at += 8
    if at + 4 <= len(data):
        h = _rotate(h ^ _word(data, at, 4) * _P1, 23) * _P2 + _P3
        at += 4
    for byte in data[at:]:
        h = _rotate(h ^ np.uint64(byte) * _P5, 11) * _P1
    h = (h ^ h >> np.uint64(33)) * _P2
    h = (h ^ h >> np.uint64(29)) * _P3
    return h ^ h >> np.uint64(32)


@jit
def _round(lane: Any, word: Any) -> Any:
    return _rotate(lane + word * _P2, 31) * _P1


@jit
def _rotate(value: Any, bits: int) -> Any:
    return value << np.uint64(bits) | value >> np.uint64(64 - bits)


@jit
def _word(data: Any, at: int, size: int) -> Any:
    """Little-endian."""
    word = np.uint64(0)
    for i in range(size):
        word |= np.uint64(data[at + i]) << np.uint64(8 * i)
    return word
