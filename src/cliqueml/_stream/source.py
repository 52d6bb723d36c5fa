"""A Parquet file or folder, cut into parts that any worker can read on its own."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from cliqueml._typing import Array

#: The size of a part, which is the work that an interruption can lose per thread.
PART_CELLS = 2_500_000
#: A slice of a row group must decode all that comes before it, so slices are few.
_MOST_SLICES = 16
_READ_CELLS = 500_000


@dataclass(frozen=True)
class Part:
    """`n_rows` rows from `skip` rows into some row groups. `first` is their position in the source.

    `constants` holds the columns that a partitioned folder keeps in its path.
    """

    number: int
    file: Path
    row_groups: tuple[int, ...]
    skip: int
    n_rows: int
    first: int
    constants: dict[str, Any]

    def batches(self) -> Iterator[tuple[int, pa.Table]]:
        """Yield each batch with its position in the source. Only one batch is in memory."""
        with (
            _reading(self.file),
            pq.ParquetFile(self.file, buffer_size=2**16, pre_buffer=False) as file,
        ):
            size = max(1, _READ_CELLS // file.metadata.num_columns)
            at = -self.skip
            for batch in file.iter_batches(size, self.row_groups, use_threads=False):
                start = max(0, -at)
                stop = min(len(batch), self.n_rows - at)
                if start < stop:
                    table = pa.table(batch.slice(start, stop - start))
                    for name, value in self.constants.items():
                        if name not in table.column_names:
                            table = table.append_column(name, pa.repeat(value, len(table)))
                    yield self.first + at + start, table
                at += len(batch)
                if at >= self.n_rows:
                    return
            raise ValueError("it has fewer rows than it declares")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"{path} cannot be read as Parquet ({cause}). Repair it, and run again."
        ) from error


def cut_parts(source: Path) -> list[Part]:
    """List the parts in the order in which ``pandas.read_parquet`` reads the rows."""
    if not source.exists():
        raise FileNotFoundError(f"source {source} does not exist.")
    with _reading(source):
        fragments = list(ds.dataset(source, format="parquet", partitioning="hive").get_fragments())
    parts: list[Part] = []
    first = 0
    names = None
    for fragment in fragments:
        path = Path(fragment.path)
        with _reading(path):
            metadata = pq.read_metadata(path)
        own = {name for name in metadata.schema.names if not name.startswith("__index_level_")}
        if own != (names := names or own):
            raise ValueError(
                f"{path} has other columns than the files before it: {sorted(own ^ names)}."
            )
        sizes = [metadata.row_group(g).num_rows for g in range(metadata.num_row_groups)]
        constants = ds.get_partition_keys(fragment.partition_expression)
        for groups, skip, n_rows in _spans(sizes, max(1, PART_CELLS // metadata.num_columns)):
            parts.append(Part(len(parts), path, groups, skip, n_rows, first, constants))
            first += n_rows
    if not parts:
        raise ValueError(f"source {source} holds no Parquet rows.")
    return parts


def _spans(sizes: list[int], wanted: int) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """Join small row groups, and slice large ones."""
    groups: list[int] = []
    n = 0
    for g, size in enumerate(sizes):
        groups.append(g)
        n += size
        if n and (n >= wanted or g == len(sizes) - 1):
            n_slices = min(max(1, round(n / wanted)), _MOST_SLICES)
            for k in range(n_slices):
                start = n * k // n_slices
                yield tuple(groups), start, n * (k + 1) // n_slices - start
            groups = []
            n = 0


def digest(path: Path) -> str:
    with _reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def within(rows: Array, first: int, n_rows: int) -> Array:
    """Give those of the sorted `rows` that lie in a range."""
    return rows[slice(*np.searchsorted(rows, [first, first + n_rows]))]


def read_rows(part: Part, rows: Array) -> pa.Table:
    """Read some rows, given by their positions in the source."""
    return pa.concat_tables(
        table.take(within(rows, first, len(table)) - first) for first, table in part.batches()
    )


def first_row(parts: list[Part]) -> pa.Table:
    return read_rows(replace(parts[0], n_rows=1), np.arange(1))


def to_frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    return frame.reset_index(drop=True)
