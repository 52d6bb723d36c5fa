"""A Parquet file or folder, cut into parts that any worker can read on its own."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from cliqueml._stream.partitions import Expected, partition_columns
from cliqueml._stream.storage import Location, without_credentials

#: The size of a part, which is the work that an interruption can lose per thread.
PART_CELLS = 2_500_000
#: To start at a slice of a row group is to decode all that comes before it, so slices are few.
_MOST_SLICES = 16
_FOOTERS_AT_ONCE = 8
#: A part's row groups, the rows to skip in them, and its number of rows.
_Span = tuple[tuple[int, ...], int, int]


@dataclass(frozen=True)
class File:
    """`name` is the path within the source. `constants` holds the columns in that path."""

    location: Location
    name: str
    n_bytes: int
    constants: dict[str, Any]


@dataclass(frozen=True)
class Part:
    """`n_rows` rows from `skip` rows into some row groups. `first` is their position in the source."""

    number: int
    file: File
    row_groups: tuple[int, ...]
    skip: int
    n_rows: int
    first: int


@contextmanager
def reading(location: Location) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = without_credentials(str(error).partition("\n")[0])
        raise ValueError(
            f"{location} cannot be read as Parquet ({cause}). Repair it, and run again."
        ) from None


def cut_parts(source: Location, expected: Expected) -> list[Part]:
    """List the parts in the order in which ``pandas.read_parquet`` reads the rows."""
    if not source.exists():
        raise FileNotFoundError(f"source {source} does not exist.")
    with reading(source):
        dataset = ds.dataset(source.path, filesystem=source.filesystem, format="parquet")
    names = [PurePosixPath(path).relative_to(source.path).as_posix() for path in dataset.files]
    locations = [source if name == "." else source / name for name in names]
    paths = dataset.files if names == ["."] else names
    partitions = partition_columns(paths, dataset.schema, expected)
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        footers = list(pool.map(_read_footer, locations))
    parts: list[Part] = []
    first = 0
    for k, (columns, n_bytes, spans) in enumerate(footers):
        if odd := columns ^ footers[0][0]:
            raise ValueError(
                f"{locations[k]} has other columns than the files before it: {sorted(odd)}."
            )
        constants = {name: values[k] for name, values in partitions.items()}
        file = File(locations[k], names[k], n_bytes, constants)
        for groups, skip, n_rows in spans:
            parts.append(Part(len(parts), file, groups, skip, n_rows, first))
            first += n_rows
    if not parts:
        raise ValueError(f"source {source} holds no Parquet rows.")
    return parts


def _read_footer(location: Location) -> tuple[set[str], int, list[_Span]]:
    """Give a file's columns, its size in bytes, and the rows of each of its parts."""
    with reading(location), location.open() as file:
        metadata = pq.read_metadata(file)
        n_bytes = file.size()
    names = (name for name in metadata.schema.names if not name.startswith("__index_level_"))
    sizes = [metadata.row_group(g).num_rows for g in range(metadata.num_row_groups)]
    spans = _spans(sizes, max(1, PART_CELLS // metadata.num_columns))
    return set(names), n_bytes, list(spans)


def _spans(sizes: list[int], wanted: int) -> Iterator[_Span]:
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


def runs_of(parts: list[Part], n_workers: int = 1) -> list[list[Part]]:
    """Join the slices of each row group into one run, which is read once.

    Only where that would leave workers idle does a row group give several runs.
    """
    by_group = itertools.groupby(parts, lambda part: (part.file.name, part.row_groups))
    whole = [list(slices) for _, slices in by_group]
    runs = []
    for slices in whole:
        size = -(-len(slices) // max(1, n_workers // len(whole)))
        runs += [slices[start : start + size] for start in range(0, len(slices), size)]
    return runs
