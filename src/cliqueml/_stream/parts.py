"""A part's files in the output folder: its Parquet files, and the totals that vouch for them."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._analysis.means import moments
from cliqueml._data.target import class_positions, labels_of
from cliqueml._stream.folder import Folder
from cliqueml._stream.reader import is_unchanged, read_rows, to_frame
from cliqueml._stream.source import Part
from cliqueml._stream.storage import Location
from cliqueml._typing import Array

TOTALS = "_totals"
_DAMAGE = (
    FileNotFoundError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


def _parquet_name(part: Part) -> str:
    return f"part-{part.number:08}.parquet"


def totals_name(part: Part) -> str:
    return f"{TOTALS}/part-{part.number:08}.npz"


class PartWriter:
    """Writes one Parquet file in each sub-folder that it is given tables for, and the `totals`."""

    def __init__(self, folder: Folder, part: Part, stack: ExitStack) -> None:
        self.totals: dict[str, Any] = {}
        self._location = folder.location
        self._name = _parquet_name(part)
        self._stack = stack
        self._open: dict[str, tuple[Path, pq.ParquetWriter]] = {}

    def write(self, table: pa.Table, subfolder: str = "") -> None:
        name = f"{subfolder}/{self._name}" if subfolder else self._name
        if name not in self._open:
            draft = self._stack.enter_context((self._location / name).writing())
            writer = pq.ParquetWriter(draft, table.schema, use_dictionary=False)
            self._open[name] = (draft, self._stack.enter_context(writer))
        self._open[name][1].write_table(table)

    def close(self) -> list[list[str]]:
        """Give the name and the SHA-256 of each file."""
        checksums = []
        for name, (draft, writer) in self._open.items():
            writer.close()
            with draft.open("rb") as file:
                checksums.append([name, hashlib.file_digest(file, "sha256").hexdigest()])
        return checksums


@contextmanager
def writing_part(folder: Folder, part: Part) -> Iterator[PartWriter]:
    """The totals come last, so that a part counts as finished only once all its files are there."""
    with ExitStack() as stack:
        writer = PartWriter(folder, part, stack)
        yield writer
        checksums = writer.close()
    with (folder.location / totals_name(part)).writing() as draft, draft.open("wb") as file:
        np.savez(file, checksums=checksums, **writer.totals)


def read_totals(folder: Folder, part: Part, skipped: Sequence[str] = ()) -> dict[str, Array]:
    """The zip format has a checksum for each array."""
    with np.load(io.BytesIO((folder.location / totals_name(part)).read_bytes())) as arrays:
        return {name: arrays[name] for name in arrays if name not in skipped}


def class_moments(
    folder: Folder, run: list[Part], target: str, classes: Array, n_features: int
) -> list[tuple[int, Array]]:
    """Give a class's position and its `moments`, for each class in each finished part.

    Class weights then touch only the summary, so any folder can be finished with any of them.
    """
    start = run[0].first
    rows = np.arange(start, run[-1].first + run[-1].n_rows)
    codes = class_positions(labels_of(to_frame(read_rows(run, rows, [target]))[target]), classes)
    found = []
    for part in run:
        table = _read_parquet((folder.location / _parquet_name(part)).read_bytes())
        values = _values_in(table, n_features)
        own = codes[part.first - start :][: part.n_rows]
        found += [(int(k), moments(values[own == k])) for k in np.unique(own)]
    return found


def _read_parquet(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def _values_in(table: pa.Table, n_features: int) -> Array:
    return np.column_stack([column.to_numpy() for column in table.columns[-n_features:]])


def pack(table: pa.Table) -> Array:
    """Turn a table into bytes that can be kept among the totals."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpack(packed: Array) -> pa.Table:
    return pa.ipc.open_stream(packed.tobytes()).read_all()


def finished_in(folder: Folder, run: list[Part], version: int) -> list[int]:
    """Give the numbers of the parts that are whole. Refuse if their source has changed since."""
    finished = []
    ranges = []
    for part in run:
        try:
            totals = read_totals(folder, part)
            if version == 1 and "checksums" not in totals:
                if _has_moments(folder.location / _parquet_name(part), part, totals["moments"]):
                    finished.append(part.number)
            elif all(_checksum(folder.location / name) == one for name, one in totals["checksums"]):
                ranges.append(totals["source_ranges"])
                finished.append(part.number)
        except _DAMAGE:
            continue
    if ranges and not is_unchanged(run[0].file, np.concatenate(ranges)):
        raise folder.refusal("source")
    return finished


def _checksum(file: Location) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _has_moments(file: Location, part: Part, recorded: Array) -> bool:
    """Check a part of version 1, which has no checksum, against the moments of its batches."""
    data = file.read_bytes()
    try:
        table = _read_parquet(data)
    except OSError:
        return False
    if not np.array_equal(table["row"], np.arange(part.first, part.first + part.n_rows)):
        return False
    values = _values_in(table, recorded.shape[2])
    ends = np.cumsum(recorded[:-1, 0, 0]).astype(int)
    found = np.array([moments(block) for block in np.split(values, ends)])
    sums = [4, 5]  # Sizes and zeros: their terms have one sign, so the order hardly matters.
    return bool(np.allclose(found[:, sums], recorded[:, sums], 1e-10, 0, equal_nan=True))
