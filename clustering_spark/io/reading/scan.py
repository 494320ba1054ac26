"""The one pass over delimited text: lines in, typed rows and what was found in them out."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clustering_spark.errors import InputError
from clustering_spark.io.reading.encoding import decode
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.files import partition_values
from clustering_spark.io.reading.limits import check_line
from clustering_spark.io.reading.numbers import Notation, Spelling, count_decimals, read_numbers
from clustering_spark.io.reading.profile import Values
from clustering_spark.io.reading.records import FileLayout, read_cells, split_lines

# How a column is cached: as doubles, as numbers in plain notation, or as it is written.
Store = Literal["double", "exact", "text"]


@dataclass
class Scanned:
    """What a part of the input held, however its columns were stored."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    spelling: defaultdict[str, Spelling] = field(default_factory=lambda: defaultdict(Spelling))
    values: defaultdict[str, Values] = field(default_factory=lambda: defaultdict(Values))
    failures: list[InputError] = field(default_factory=list)
    was_split: bool = False

    def merge(self, other: "Scanned") -> None:
        self.rows += other.rows
        self.dropped.update(other.dropped)
        for name in other.spelling:
            self.spelling[name].merge(other.spelling[name])
            self.values[name].merge(other.values[name])
        self.failures += other.failures
        self.was_split |= other.was_split


@dataclass(frozen=True)
class Scanner:
    """A function for `mapInArrow`, over rows of line, file and where in the file its split starts.

    Each partition ends with one more row, whose last column holds its pickled Scanned. So the
    pass that fills the cache also profiles it, and a retried task cannot count twice.
    """

    layouts: dict[str, FileLayout]  # By file name.
    codec: str
    line_end: str
    notation: Notation
    stores: dict[str, Store]

    @property
    def schema(self) -> str:
        kinds = ("double" if store == "double" else "string" for store in self.stores.values())
        return "".join(f"c{i} {kind}, " for i, kind in enumerate(kinds)) + "findings binary"

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        found = Scanned()
        names = [*(f"c{i}" for i in range(len(self.stores))), "findings"]
        try:
            for (uri, start), texts in groupby(self._texts(batches), key=lambda text: text[0]):
                found.was_split |= start > 0
                for columns in self.parse(uri, (text for _, text in texts), found, start == 0):
                    yield pa.record_batch([*columns, pa.nulls(len(columns[0]), pa.binary())], names)
        except InputError as error:
            # Returned, not raised: Spark would retry the task and bury the message.
            found.failures.append(error)
        nulls = [
            pa.nulls(1, pa.float64() if s == "double" else pa.string())
            for s in self.stores.values()
        ]
        yield pa.record_batch([*nulls, pa.array([pickle.dumps(found)])], names)

    def parse(
        self, uri: str, texts: Iterable[str], found: Scanned, is_start: bool
    ) -> Iterator[list[pa.Array]]:
        """The stored columns of consecutive texts from one file."""
        file = file_name(uri)
        if (layout := self.layouts.get(file)) is None:  # An empty file.
            return
        constants, markers = partition_values(uri), self.notation.numeric_markers
        table = _skip_lines(texts, layout.skip) if is_start else texts
        for columns in read_cells(table, layout, file, found.dropped):
            rows, by_name = len(columns[0]), dict(zip(layout.names, columns, strict=True))
            found.rows += rows
            stored = []
            for name, store in self.stores.items():
                if (cells := by_name.get(name)) is None:
                    cells = pa.repeat(pa.scalar(constants.get(name), pa.string()), rows)
                plain, numbers = read_numbers(cells, self.notation, found.spelling[name], file)
                found.values[name].merge(Values.of(numbers, markers))
                if store == "exact":
                    count_decimals(plain, found.spelling[name], file)
                stored.append({"double": numbers, "exact": plain, "text": cells}[store])
            if rows:
                yield stored

    def _texts(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int], str]]:
        """Each batch's lines joined again, apart for each split of a file."""
        end = self.line_end.encode(self.codec)
        for batch in batches:
            lines, uris, starts = batch.columns
            changes = pc.or_(
                pc.not_equal(uris[1:], uris[:-1]), pc.not_equal(starts[1:], starts[:-1])
            )
            for first, stop in pairwise([0, *(np.flatnonzero(changes) + 1), len(lines)]):
                uri, run = uris[first].as_py(), lines[first:stop].cast(pa.binary())
                check_line(pc.max(pc.binary_length(run)).as_py(), file_name(uri))
                joined = pc.binary_join(pa.ListArray.from_arrays([0, len(run)], run), end)[0]
                text = decode(joined.as_py() + end, self.codec, file_name(uri))
                yield (uri, starts[first].as_py()), text.removeprefix("\ufeff")


def _skip_lines(texts: Iterable[str], count: int) -> Iterator[str]:
    for text in texts:
        if count:
            skipped = split_lines(text)[:count]
            text, count = text[sum(map(len, skipped)) :], count - len(skipped)
        yield text
