"""The ``.clique`` file: a zip of a JSON manifest and Parquet tables. See docs/file-format.md.

A change to what is written needs a new `VERSION`, and `read` must go on opening the old ones.
"""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml import _machine
from cliqueml._messages import first_line
from cliqueml._note import SAVED, Note
from cliqueml._result import frames, tagged
from cliqueml._result.mean_curves import MeanCurves
from cliqueml._result.result import BY_FEATURE, OF_SHAPLEY, Result
from cliqueml._result.run import run_from, settings_of
from cliqueml._typing import Array

FORMAT = "clique"
VERSION = 4
_MANIFEST = "manifest.json"
_MOST_MANIFEST_BYTES = 2**27
#: The most bytes that one byte of a zip member can unpack to.
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
#: What pairs have of their own, besides their names and settings.
_OF_PAIRS = ("values", "stderr", "effects", "adjusted")
_PER_ROW = {
    "baseline_loss": "f8",
    "fold": "i8",
    "weights": "f8",
    "groups": "i8",
    "lines": "i8",
    **dict.fromkeys(["link_predictions", *OF_SHAPLEY], "f8"),
}


class _RefusedError(ValueError):
    """The message says why the file cannot be opened, and follows its name."""


def write(result: Result, path: Path) -> None:
    rows = {name: getattr(result, name) for name in _PER_ROW}
    tables: frames.Tables = {"rows": {name: one for name, one in rows.items() if one is not None}}
    matrices = {"predictions": result.predictions, "shapley": result.shapley, **_matrices(result)}
    matrices |= {f"pair_{name}": getattr(result.pairs, name, None) for name in _OF_PAIRS}
    if sets := result.together:
        matrices |= {f"set_{name}": matrix for name, matrix in _matrices(sets).items()}
    for name, matrix in matrices.items():
        if matrix is not None:
            tables[name] = {str(f): column for f, column in enumerate(np.atleast_2d(matrix.T))}
    target = result.target
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "n_rows": len(result.fold),
        "engine": result.engine,
        "library": result.library,
        "settings": {key: tagged.encode(value) for key, value in settings_of(result.run).items()},
        "notes": [str(note) for note in result.notes],
        "note_parts": [note.to_file() for note in result.notes],
        "index": frames.put_index(tables, "index", result.data.index),
        "data": frames.put_frame(tables, "data", result.data),
        "target": None
        if target is None
        else frames.put_frame(tables, "target", pd.DataFrame(target)),
        "target_name": [tagged.encode(target.name)] if isinstance(target, pd.Series) else None,
    }
    for prefix, part in (("", result), ("set_", sets)):
        if part is not None:
            manifest[f"{prefix}features"] = tagged.encode(part.columns)
        if part is not None and part.curves:
            manifest[f"{prefix}curves"], tables[f"{prefix}curves"] = part.curves.to_file()
    if result.are_pairs:
        manifest["members"] = tagged.encode(result.members)
    if pairs := result.pairs:
        own = {name: getattr(pairs, name) for name in ("columns", "members", "engine")}
        own["settings"] = settings_of(pairs.run)
        manifest["pairs"] = {name: tagged.encode(value) for name, value in own.items()}
    manifest["tables"] = list(tables)
    with _machine.atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for name, columns in tables.items():
            with archive.open(f"{name}.parquet", "w", force_zip64=True) as member:
                pq.write_table(pa.table(columns), member, use_dictionary=name not in matrices)


def _matrices(result: Result) -> dict[str, Array | None]:
    has_changes = result.curves and result.curves.steps[-1].stop
    changes = {"changes": result.changes} if has_changes else {}
    return {name: getattr(result, name) for name in BY_FEATURE} | changes


def read(path: Path) -> Result:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_directory(archive)
                manifest = _manifest(archive)
                return _decode(manifest, _tables(archive, manifest))
        except _RefusedError as error:
            raise ValueError(f"{path} {error}") from None
        except Exception as error:  # Damage can surface as any error, in any of four libraries.
            cause = f"{type(error).__name__}: {first_line(error)[:120]}"
            raise ValueError(
                f"{path} is damaged, or is not a .clique file ({cause}). Copy or save it again."
            ) from error


def _check_directory(archive: zipfile.ZipFile) -> None:
    """The zip's directory has no checksum, so damage to a size there would pass for a large file."""
    for member in archive.infolist():
        expansion = _MOST_EXPANSION.get(member.compress_type)
        if expansion and member.file_size > expansion * member.compress_size:
            raise _RefusedError(
                f"may be damaged: its zip directory gives {member.filename!r} an impossible size. "
                "Copy or save it again."
            )


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    if archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES:
        raise _RefusedError("is too large to open: its manifest is over 128 MiB.")
    manifest: dict[str, Any] = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT or manifest["version"] < 1:
        raise ValueError("unknown format")
    if manifest["version"] > VERSION:
        raise _RefusedError(
            f"has format version {manifest['version']}, which is newer than this cliqueml reads "
            f"({VERSION}). Upgrade cliqueml."
        )
    return manifest


def _check_size(sizes: dict[str, int]) -> None:
    """Count what later versions added on its own, so that it does not lower the limit."""
    beside = sizes.get("effects", 0) + sizes.get("predictions", 0)
    changes = sizes.get("changes", 0) + sizes.get("shapley", 0)
    n_bytes = max(sum(sizes.values()) - beside - changes, beside, changes)
    memory = _machine.machine_memory()
    if memory is not None and n_bytes > memory / 2:
        raise _RefusedError(
            f"is too large to open: it unpacks to {n_bytes / 1e9:,.1f} GB, over half of this "
            f"machine's memory ({memory / 1e9:,.1f} GB). Open it on a larger machine."
        )


def _tables(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> frames.Tables:
    """Read the members, after checking the sizes that the zip and Parquet headers declare."""
    members = {name: archive.getinfo(f"{name}.parquet") for name in manifest["tables"]}
    _check_size({name: member.file_size for name, member in members.items()})
    files = {
        name: pq.ParquetFile(pa.BufferReader(archive.read(member)))
        for name, member in members.items()
    }
    _check_size({name: _unpacked_bytes(file.metadata) for name, file in files.items()})
    tables = {name: file.read() for name, file in files.items()}
    return {
        name: dict(zip(table.column_names, table.columns, strict=True))
        for name, table in tables.items()
    }


def _unpacked_bytes(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(max(one.total_byte_size, 8 * one.num_rows * one.num_columns) for one in groups)


def _matrix(table: dict[str, Any], n_rows: int, width: int) -> Array:
    matrix = np.column_stack([table[str(f)].to_numpy() for f in range(len(table))])
    if matrix.shape != (n_rows, width):
        raise ValueError("a table has the wrong shape")
    return matrix if matrix.dtype == bool else matrix.astype(np.float64, copy=False)


def _own_fields(manifest: dict[str, Any], tables: frames.Tables, prefix: str) -> dict[str, Any]:
    """Read the features' fields or, with their `prefix`, those of the sets of tied columns."""
    n = manifest["n_rows"]
    own: dict[str, Any] = {"changes": None, "curves": None}
    own["columns"] = tagged.decode(manifest[f"{prefix}features"])
    for name in BY_FEATURE:
        table = tables.get(prefix + name)
        own[name] = None if table is None else _matrix(table, n, len(own["columns"]))
    if entry := manifest.get(f"{prefix}curves"):
        own["curves"] = MeanCurves.from_file(entry, tables[f"{prefix}curves"])
        n_steps = own["curves"].steps[-1].stop
        changes = tables.get(f"{prefix}changes", {})
        own["changes"] = _matrix(changes, n, n_steps) if n_steps else np.empty((n, 0))
    if own["values"] is None:
        raise ValueError("it has no values")
    return own


def _decode(manifest: dict[str, Any], tables: frames.Tables) -> Result:
    n = manifest["n_rows"]
    arrays: dict[str, Any] = _own_fields(manifest, tables, "") | dict.fromkeys(
        ["weights", "groups"]
    )
    if "set_features" in manifest:
        arrays["of_sets"] = _own_fields(manifest, tables, "set_")
    for name, values in tables["rows"].items():
        arrays[name] = values.to_numpy().astype(_PER_ROW[name]).reshape(n)
    run = run_from({key: tagged.decode(value) for key, value in manifest["settings"].items()})
    if "shapley" in tables:
        arrays["shapley"] = _matrix(tables["shapley"], n, len(arrays["columns"]))
    if "predictions" in tables:
        predictions = _matrix(tables["predictions"], n, len(run.outputs))
        is_flat = len(run.outputs) == 1 and run.scale == "prediction"
        arrays["predictions"] = predictions[:, 0] if is_flat else predictions
    index = frames.get_index(tables, manifest["index"])
    data = frames.get_frame(tables, manifest["data"], index)
    target: Any = None
    if manifest["target"] is not None:
        target = frames.get_frame(tables, manifest["target"], index)
        if manifest["target_name"] is not None:
            target = target.iloc[:, 0].rename(tagged.decode(manifest["target_name"][0]))
    used = {column for group in arrays["columns"].values() for column in group}
    if len(index) != n or not used <= set(data.columns):
        raise ValueError("its parts do not fit together")
    notes = tuple(map(Note.from_file, manifest.get("note_parts", [])))
    result = Result(
        **arrays,
        data=data,
        target=target,
        library=manifest["library"],
        engine=manifest["engine"],
        run=run,
        notes=notes or tuple(Note(SAVED, text) for text in manifest["notes"]),
        members=tagged.decode(manifest["members"]) if "members" in manifest else {},
    )
    if "pairs" not in manifest:
        return result
    own = {name: tagged.decode(value) for name, value in manifest["pairs"].items()}
    own["run"] = run_from(own.pop("settings"))
    for name in _OF_PAIRS:
        table = tables.get(f"pair_{name}")
        own[name] = None if table is None else _matrix(table, n, len(own["columns"]))
    own["fold"] = np.where(np.isnan(own["values"][:, 0]), -1, result.fold)
    own |= dict.fromkeys(["changes", "curves", "firm", "of_sets", "shapley", *OF_SHAPLEY])
    return replace(result, pairs=replace(result, notes=(), **own))
