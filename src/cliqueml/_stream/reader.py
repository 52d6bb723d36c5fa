"""Read the rows of parts, and note a checksum of every range of bytes that they came from."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._stream.partitions import Expected, with_constants
from cliqueml._stream.source import File, Part, cut_parts, reading, runs_of
from cliqueml._stream.storage import Location
from cliqueml._typing import Array

_READ_CELLS = 500_000
#: Bytes to read ahead in each column. Each read from an object store is a request.
_LOCAL_BUFFER = 2**16
_REMOTE_BUFFER = 2**20


class _NotingFile(io.RawIOBase):
    def __init__(self, file: pa.NativeFile) -> None:
        self.file = file
        self.ranges: list[tuple[int, int, int]] = []

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self.file.seek(offset, whence))

    def read(self, size: int = -1) -> bytes:
        start = self.file.tell()
        data: bytes = self.file.read(None if size < 0 else size)
        self.ranges.append((start, len(data), zlib.crc32(data)))
        return data


class Reader:
    """Reads forward through the parts of one run. Only one batch is in memory."""

    def __init__(
        self, file: pa.NativeFile, part: Part, columns: list[str] | None, n_cells: int
    ) -> None:
        self._file = _NotingFile(file)
        buffer = _LOCAL_BUFFER if part.file.location.is_local else _REMOTE_BUFFER
        parquet = pq.ParquetFile(self._file, buffer_size=buffer, pre_buffer=False)
        size = max(1, n_cells // parquet.metadata.num_columns)
        self._batches = parquet.iter_batches(size, part.row_groups, columns, use_threads=False)
        self._batch: pa.RecordBatch = None
        self._end = 0

    def batches(self, part: Part) -> Iterator[tuple[int, pa.Table]]:
        """Yield each batch with its position in the source."""
        at = part.skip
        stop = part.skip + part.n_rows
        while at < stop:
            with reading(part.file.location):
                while self._end <= at:
                    self._batch = next(self._batches, None)
                    if self._batch is None:
                        raise ValueError("it has fewer rows than it declares")
                    self._end += len(self._batch)
            start = len(self._batch) - (self._end - at)
            table = pa.Table.from_batches([self._batch.slice(start, stop - at)])
            yield part.first + at - part.skip, with_constants(table, part.file.constants)
            at += len(table)

    def ranges(self) -> Array:
        """Give the start, length and CRC-32 of all that was read so far, as ``(reads, 3)``."""
        return np.array(self._file.ranges, dtype=np.int64)


@contextmanager
def open_run(
    run: list[Part], columns: list[str] | None = None, n_cells: int | None = None
) -> Iterator[Reader]:
    """`n_cells` is the size of a batch."""
    location = run[0].file.location
    with reading(location):
        file = location.open()
    with file:
        with reading(location):
            reader = Reader(file, run[0], columns, n_cells or _READ_CELLS)
        yield reader


def is_unchanged(file: File, ranges: Array) -> bool:
    """Say whether the file still holds the bytes that `Reader.ranges` noted."""
    with reading(file.location), file.location.open() as opened:
        return all(
            zlib.crc32(opened.read_at(length, start)) == checksum
            for start, length, checksum in np.unique(ranges, axis=0).tolist()
        )


def within(rows: Array, first: int, n_rows: int) -> Array:
    """Give those of the sorted `rows` that lie in a range."""
    return rows[slice(*np.searchsorted(rows, [first, first + n_rows]))]


def within_run(rows: Array, run: list[Part]) -> Array:
    return within(rows, run[0].first, run[-1].first + run[-1].n_rows - run[0].first)


def read_rows(run: list[Part], rows: Array, columns: list[str] | None = None) -> pa.Table:
    """Read some rows, given by their positions in the source."""
    with open_run(run, columns) as reader:
        return pa.concat_tables(
            table.take(within(rows, first, len(table)) - first)
            for part in run
            for first, table in reader.batches(part)
        ).combine_chunks()


def first_row(parts: list[Part]) -> pa.Table:
    with open_run(parts[:1], n_cells=1) as reader:
        return next(reader.batches(parts[0]))[1]


def read_frame(source: Location, expected: Expected) -> pd.DataFrame:
    """Read a whole source into memory, with the columns and types that a stream would give."""
    tables = []
    for run in runs_of(cut_parts(source, expected)):
        with open_run(run) as reader:
            tables += [table for part in run for _, table in reader.batches(part)]
    frame: pd.DataFrame = join(tables).to_pandas()
    return frame


def join(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The source's files disagree on a column's type ({error}).") from error


def to_frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    return frame.reset_index(drop=True)
