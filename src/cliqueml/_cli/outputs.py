"""What a command prints, and its folder of results, which holds the files of one run, never a mix of two."""

import os
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cliqueml._api.explanation import Explanation
from cliqueml._machine import write_error
from cliqueml._present import csv
from cliqueml._present.findings import findings
from cliqueml._present.json_text import findings_json
from cliqueml._present.text import in_full
from cliqueml._stream.folder import OtherResultsError
from cliqueml._stream.storage import Location
from cliqueml._typing import Array
from cliqueml._workers.threads import Threads

IMPORTANCE = "importance.csv"
EFFECTS = "effects.csv"
SHAPLEY = "shapley.csv"
REASONS = "reasons.csv"
STREAMED = "importance.parquet"
RESULT = "explanation.clique"
REPORT = "report.html"
_NAMES = (IMPORTANCE, EFFECTS, SHAPLEY, REASONS, STREAMED, RESULT, REPORT)
#: A stream that is to replace another run goes here first. The name is fixed, so it can resume.
_WAITING = f".next-{STREAMED}"
_DRAFT = ".cliqueml-draft-"
Writer: TypeAlias = Callable[[Path], object]


def check_free(folder: Location, overwrite: bool, stream: bool) -> None:
    """Find out before the run whether its results can be written. A stream may be resumed."""
    for name in _NAMES:
        check_new(folder / name, overwrite or (stream and name == STREAMED))
    if folder.is_local:
        check_writable(Path(folder.path))
    elif (folder / IMPORTANCE).exists():
        raise ValueError(
            f"{folder} holds a run that was not streamed, and an object store cannot swap one "
            "run for another. Choose another --out."
        )


def check_new(path: Location | Path | None, overwrite: bool) -> None:
    if path is not None and not overwrite and path.exists():
        raise ValueError(f"{path} already exists. Choose another --out, or add --overwrite.")


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} is not a folder that can be written to. Choose another --out.")


def stream(
    folder: Location, overwrite: bool, run: Callable[[str], Explanation]
) -> tuple[Location, Explanation]:
    """Resume the same run, or stream beside another, which stays whole until `publish`.

    `run` streams to a URL. Give the place that it streamed to, and its sample.
    """
    parts = folder / STREAMED
    finished = any((folder / name).exists() for name in (RESULT, REPORT))
    is_plain = (folder / IMPORTANCE).exists() or (finished and not parts.exists())
    if not (is_plain and folder.is_local):
        try:
            return parts, run(parts.url)
        except OtherResultsError as error:
            if not folder.is_local:
                raise ValueError(f"{error} --overwrite cannot swap runs in a store.") from None
            if not overwrite:
                raise ValueError(f"{error} Or add --overwrite to replace it.") from None
    waiting = folder / _WAITING
    try:
        with suppress(OtherResultsError):
            return waiting, run(waiting.url)
        shutil.rmtree(waiting.path)
        return waiting, run(waiting.url)
    except OSError as error:
        if _WAITING not in str(error):  # It is about an input.
            raise
        raise write_error(parts, error, keeps_old=True) from error


def publish(
    folder: Location,
    writers: Mapping[str, Writer],
    streamed: Location | None = None,
    n_threads: int = 1,
) -> list[Location]:
    """Write every file aside, and only then replace the earlier run. Give what the folder holds."""
    home = Path(folder.path) if folder.is_local else None
    has_old = any((folder / name).exists() for name in (IMPORTANCE, RESULT, REPORT))
    with _writing(folder, has_old):
        if home is not None:
            home.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(prefix=_DRAFT, dir=home)
    with drafts as draft:
        new = {name: Path(draft, name) for name in writers}

        def write(name: str) -> None:
            with _writing(folder / name, has_old):
                writers[name](new[name])

        # The report comes last in the list but takes longest, so it starts first.
        list(Threads(n_threads).map(write, zip(reversed(list(writers)))))
        if home is None:
            _upload(folder, new)
        else:
            if streamed is not None:
                new[STREAMED] = Path(streamed.path)
            with _writing(folder, has_old):
                _swap(home, new, Path(draft))
    if home is not None:
        for abandoned in [*home.glob(f"{_DRAFT}*"), home / _WAITING]:
            shutil.rmtree(abandoned, ignore_errors=True)
    return [folder / name for name in _NAMES if name in writers or (streamed and name == STREAMED)]


@contextmanager
def _writing(place: Location, has_old: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_error(place, error, keeps_old=has_old) from error


def _upload(folder: Location, new: dict[str, Path]) -> None:
    for name in new:
        (folder / name).delete()
    for name, path in new.items():
        (folder / name).write_bytes(path.read_bytes())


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


def print_findings(exp: Explanation, files: list[str], as_json: bool, read: Any = None) -> None:
    """`read` says how the input file was read, for the JSON."""
    found = findings(exp._result)
    print(findings_json(found, files, read) if as_json else in_full(found, files), flush=True)


def effects_table(explanation: Explanation) -> pd.DataFrame:
    """Give the target, the prediction that the effects move and the loss, then the effects."""
    result = explanation._result
    table: pd.DataFrame = explanation.to_frame("effects")
    leading: list[tuple[Hashable, Array]] = []
    if result.target is not None:
        target = pd.DataFrame(result.target)
        leading += [(name, column.to_numpy()) for name, column in target.items()]
    elif result.run.output is None:
        leading += [("class", np.array(result.run.outputs)[result.followed])]
    leading += [("prediction", result.followed_prediction), ("loss", result.baseline_loss)]
    for position, (name, column) in enumerate(leading):
        table.insert(position, _unused(str(name), table.columns), column)
    return table


def shapley_table(explanation: Explanation) -> pd.DataFrame:
    table: pd.DataFrame = explanation.to_frame("shapley")
    table.insert(0, _unused("base_value", table.columns), np.asarray(explanation.base_value))
    return table


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Give the row labels one column, named "row"."""
    labels = table.index.to_flat_index().rename(_unused("row", table.columns))
    with path.open("wb") as file:
        csv.write_csv(table.set_axis(labels), file)


def _unused(name: str, taken: pd.Index) -> str:
    while name in taken:
        name = f"_{name}"
    return name
