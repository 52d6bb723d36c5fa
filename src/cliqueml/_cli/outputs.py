"""The folder of results. It holds the files of one run, never a mix of two."""

import os
import shutil
import tempfile
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from cliqueml._result.csv import csv_bytes
from cliqueml._result.explanation import Explanation
from cliqueml._stream.storage import Location
from cliqueml._typing import Array

IMPORTANCE = "importance.csv"
EFFECTS = "effects.csv"
STREAMED = "importance.parquet"
RESULT = "explanation.clique"
REPORT = "report.html"
_NAMES = (IMPORTANCE, EFFECTS, STREAMED, RESULT, REPORT)
#: A stream that is to replace a plain run goes here first. The name is fixed, so it can resume.
_WAITING = f".next-{STREAMED}"
Writer: TypeAlias = Callable[[Path], object]


def check_free(folder: Location, overwrite: bool, stream: bool) -> None:
    """Find out before the run whether its results can be written. A stream may be resumed."""
    for name in _NAMES:
        if not overwrite and not (stream and name == STREAMED) and (folder / name).exists():
            raise already_exists(folder / name)
    if folder.is_local:
        check_writable(Path(folder.path))
    elif (folder / IMPORTANCE).exists():
        raise ValueError(
            f"{folder} holds a run that was not streamed, and an object store cannot swap one "
            "run for another. Choose another --out."
        )


def already_exists(path: Location | Path) -> ValueError:
    return ValueError(f"{path} already exists. Choose another --out, or add --overwrite.")


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} is not a folder that can be written to. Choose another --out.")


def stream_folder(folder: Location) -> Location:
    """Say where to stream to, so that an earlier run stays whole until the stream is complete."""
    finished = any((folder / name).exists() for name in (RESULT, REPORT))
    is_plain = (folder / IMPORTANCE).exists() or (finished and not (folder / STREAMED).exists())
    return folder / (_WAITING if is_plain and folder.is_local else STREAMED)


def publish(
    folder: Location, writers: Mapping[str, Writer], streamed: Location | None = None
) -> list[Location]:
    """Write every file aside, and only then replace the earlier run. Give what the folder holds."""
    home = Path(folder.path) if folder.is_local else None
    if home is not None:
        home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=home) as draft:
        new = {name: Path(draft, name) for name in writers}
        for name, write in writers.items():
            write(new[name])
        if home is None:
            _upload(folder, new)
        else:
            if streamed is not None:
                new[STREAMED] = Path(streamed.path)
            _swap(home, new, Path(draft))
    return [folder / name for name in _NAMES if name in writers or (streamed and name == STREAMED)]


def _upload(folder: Location, new: dict[str, Path]) -> None:
    for name in new:
        (folder / name).delete()
    for name, path in new.items():
        with (folder / name).writing() as draft:
            shutil.copyfile(path, draft)


def _swap(home: Path, new: dict[str, Path], draft: Path) -> None:
    """Move all old files out, and then all new ones in. If a move fails, undo the others."""
    stale = [name for name in _NAMES if (home / name).exists() and new.get(name) != home / name]
    moves = [(home / name, draft / f"old-{name}") for name in stale]
    moves += [(path, home / name) for name, path in new.items() if path != home / name]
    done = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        raise


def effects_table(explanation: Explanation) -> pd.DataFrame:
    """Give the target, the prediction that the effects move and the loss, then the effects."""
    contents = explanation._contents
    table: pd.DataFrame = explanation.to_frame("effects")
    leading: list[tuple[Hashable, Array]] = []
    if contents.target is not None:
        target = pd.DataFrame(contents.target)
        leading += [(name, column.to_numpy()) for name, column in target.items()]
    elif contents.settings["output"] is None:
        leading += [("class", np.array(contents.settings["outputs"])[contents.followed])]
    leading += [("prediction", contents.followed_prediction), ("loss", contents.baseline_loss)]
    for position, (name, column) in enumerate(leading):
        table.insert(position, _unused(str(name), table.columns), column)
    return table


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Give the row labels one column, named "row"."""
    labels = pd.Index(list(table.index), name=_unused("row", table.columns), tupleize_cols=False)
    path.write_bytes(csv_bytes(table.set_axis(labels)))


def _unused(name: str, taken: pd.Index) -> str:
    while name in taken:
        name = f"_{name}"
    return name
