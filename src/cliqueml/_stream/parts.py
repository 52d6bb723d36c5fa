"""Write each part's values and effects, and last the totals that mark the part as finished."""

import hashlib
import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._stats.means import moments, pooled_moments
from cliqueml._stream.folder import SUMMARY, refusal
from cliqueml._stream.job import Job
from cliqueml._stream.reader import Reader, is_unchanged, open_run, within, within_run
from cliqueml._stream.sample import readers
from cliqueml._stream.source import Part, runs_of
from cliqueml._stream.storage import Location
from cliqueml._typing import Array
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

_DAMAGE = (FileNotFoundError, EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile)
#: NumPy reads each array's header with `ast`, which in Python 3.11 can fail on two threads at once.
_PARSING = threading.Lock()


def _parquet_names(folders: list[str], part: Part) -> list[str]:
    return [f"{folder}part-{part.number:08}.parquet" for folder in folders]


def _totals_name(part: Part) -> str:
    return f"_totals/part-{part.number:08}.npz"


def write_missing(
    job: Job, head: pa.Table, folder: Location, parts: list[Part], kept_rows: Array
) -> None:
    """Write the parts that are missing or damaged. Their totals keep the source's `kept_rows`."""
    options = job.sweeper.options
    present = set(folder.names(recursive=True))
    written = runs_of([part for part in parts if _totals_name(part) in present])
    checked = readers(options).map(
        _finished_in, ((folder, list(job.outputs), run) for run in written)
    )
    finished = {number for numbers in checked for number in numbers}
    missing = [part for part in parts if part.number not in finished]
    if not missing:
        return
    (folder / SUMMARY).delete()
    workers = job.sweeper.workers(job.held_out.predictor)
    shared = workers.share(job.for_workers(head))
    runs = runs_of(missing, workers.n)
    tasks = ((shared, folder, run, within_run(kept_rows, run)) for run in runs)
    total = sum(part.n_rows for part in missing)
    with progress_bar(options.progress, "Explaining", total, "row") as advance:
        for n_rows in workers.map(_write_run, tasks):
            advance(n_rows)


def _finished_in(folder: Location, subfolders: list[str], run: list[Part]) -> list[int]:
    """Give the numbers of the parts that are whole. Refuse if their source has changed since."""
    finished = []
    ranges = []
    for part in run:
        try:
            totals = _read_totals(folder, part)
            names = _parquet_names(subfolders, part)
            found = [hashlib.sha256((folder / name).read_bytes()) for name in names]
            if totals["checksums"].tolist() == [one.hexdigest() for one in found]:
                ranges.append(totals["source_ranges"])
                finished.append(part.number)
        except _DAMAGE:
            continue
    if ranges and not is_unchanged(run[0].file, np.concatenate(ranges)):
        raise refusal(folder, "source")
    return finished


def _write_run(job: Job, folder: Location, run: list[Part], kept_rows: Array) -> int:
    """Write each part of the run, and give the number of rows. It runs on a thread or on Dask."""
    with open_run(run) as reader:
        for part in run:
            totals = _write_parquet(job, folder, reader, part, kept_rows)
            with (folder / _totals_name(part)).writing() as draft, draft.open("wb") as file:
                np.savez(file, **totals)
    return sum(part.n_rows for part in run)


def _write_parquet(
    job: Job, folder: Location, reader: Reader, part: Part, kept_rows: Array
) -> dict[str, Any]:
    """Write the part's values and effects batch by batch, and give its totals."""
    by_class: dict[int, Array] = {}
    kept = []
    checksums = []
    with ExitStack() as stack:
        names = _parquet_names(list(job.outputs), part)
        drafts = [stack.enter_context((folder / name).writing()) for name in names]
        writers: list[pq.ParquetWriter] = []
        for first, table in reader.batches(part):
            positions = np.arange(first, first + len(table))
            try:
                matrices, classes = job.explain(table, positions)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"In the batch from row {first:,} of the source ({part.file.location.name}): "
                    f"{error} Finished parts are kept; run again to go on."
                ) from error
            ids = [table[name].cast(kind) for name, kind in job.layout.ids.items()]
            outputs = (
                pa.table([positions, *ids, *matrices[subfolder].T], columns)
                for subfolder, columns in job.outputs.items()
            )
            for k, output in enumerate(outputs):
                if k == len(writers):
                    writer = pq.ParquetWriter(drafts[k], output.schema, use_dictionary=False)
                    writers.append(stack.enter_context(writer))
                writers[k].write_table(output)
            values = np.hstack([matrices[subfolder] for subfolder in job.sweepers])
            for label, block in _class_moments(values, classes):
                _add_moments(by_class, label, block)
            rows = within(kept_rows, first, len(table)) - first
            kept.append(job.layout.to_store(table).take(rows))
        for writer, draft in zip(writers, drafts, strict=True):
            writer.close()
            with draft.open("rb") as file:
                checksums.append(hashlib.file_digest(file, "sha256").hexdigest())
    totals = {
        "checksums": checksums,
        "source_ranges": reader.ranges(),
        "classes": list(by_class),
        "moments": list(by_class.values()),
    }
    if len(sampled := pa.concat_tables(kept)):
        totals["rows"] = _as_bytes(sampled.combine_chunks())
    return totals


def _class_moments(values: Array, classes: Array) -> Iterator[tuple[int, Array]]:
    """Keep each class apart, so that any class weights can be applied to the summary later."""
    labels = np.unique(classes).tolist()
    for label in labels:
        yield label, moments(values if len(labels) == 1 else values[classes == label])


def _add_moments(by_class: dict[int, Array], label: int, block: Array) -> None:
    by_class[label] = pooled_moments(by_class[label], block) if label in by_class else block


def _as_bytes(table: pa.Table) -> Array:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _read_totals(folder: Location, part: Part) -> dict[str, Array]:
    """Read all of a part's totals, which checks the zip format's checksum of each."""
    stored = (folder / _totals_name(part)).read_bytes()
    with _PARSING, np.load(io.BytesIO(stored)) as arrays:
        return dict(arrays)


def sum_totals(
    folder: Location, parts: list[Part], n_threads: int
) -> tuple[dict[int, Array], list[pa.Table]]:
    """Give the moments of each class over all parts, and the rows that the parts kept."""
    by_class: dict[int, Array] = {}
    kept = []
    try:
        for totals in Threads(n_threads).map(_read_totals, ((folder, part) for part in parts)):
            for label, block in zip(totals["classes"].tolist(), totals["moments"], strict=True):
                _add_moments(by_class, label, block)
            if "rows" in totals:
                kept.append(pa.ipc.open_stream(totals["rows"].tobytes()).read_all())
    except FileNotFoundError:
        raise ValueError(
            f"The workers' parts are not in {folder}. Use a folder that all "
            "machines share, or an object store."
        ) from None
    return by_class, kept
