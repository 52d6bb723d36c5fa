"""Read a table from a file, and say what was inferred on the way."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cliqueml._cli.files import cells, layout
from cliqueml._cli.files.dialect import read_text
from cliqueml._cli.files.sheet import Hints, ReadError
from cliqueml._cli.files.workbook import read_workbook
from cliqueml._data.column import column_from_series
from cliqueml._messages import first_line, listing, suggestion
from cliqueml._printout import as_text
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import read_frame
from cliqueml._stream.storage import locate
from cliqueml._typing import Array

_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|uuid))$|^(?i:id[ _].*|index|key|rownames?|row|nr|no\.?|#)$|[a-z](ID|Id)$"
)
#: With fewer rows, distinct values are no sign of an identifier.
_FEWEST_ROWS = 8


@dataclass(frozen=True)
class Reading:
    """A file's name, its table, indexed by row label, and what was inferred."""

    name: str
    frame: pd.DataFrame
    format: str
    label: str | None
    left_out: int
    remarks: list[str]
    #: The line on which each row stands, in a file that has lines.
    lines: Array | None

    def kinds(self) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {}
        for name, series in self.frame.items():
            kind = column_from_series(series, name).kind
            kinds.setdefault("category" if kind == "level" else kind, []).append(str(name))
        return kinds

    def as_json(self) -> dict[str, object]:
        return {
            "format": self.format,
            "columns": self.kinds(),
            "row_label": self.label,
            "rows_left_out": self.left_out,
            "remarks": self.remarks,
        }

    def describe(self) -> str:
        kinds = [
            f"{len(names)} {kind}" + (f" ({listing(names, 4)})" if kind != "number" else "")
            for kind, names in self.kinds().items()
        ]
        label = "the position, from 0" if self.label is None else f"{self.label!r}, an identifier"
        lines = [
            f"Read {self.name}: {self.format}.",
            f"  {len(self.frame):,} rows. Columns: {', '.join(kinds)}.",
            f"  Row label: {label}.",
            f"  Left out: {self.left_out:,} rows with no target." if self.left_out else None,
            *(f"  {remark}" for remark in self.remarks),
        ]
        return as_text(lines) + "\n"


def check_names(flag: str, names: Iterable[str | None], known: Iterable[object]) -> None:
    columns = list(known)
    for name in names:
        if name is not None and name not in columns:
            raise ReadError(f"{flag}: there is no column {name!r}. {suggestion(name, columns)}")


def read_table(path: Path, hints: Hints, expected: Expected | None = None) -> Reading:
    remarks: list[str] = []
    try:
        data = b"" if path.is_dir() else _unzipped(path.read_bytes())
        if path.is_dir() or data.startswith(b"PAR1"):
            frame = _read_parquet(path, data, hints, expected or Expected())
            n_read = len(frame)
            lines = None
            facts = ["Parquet"]
        else:
            frame, lines, facts = _read_cells(data, hints, remarks)
            n_read = len(lines)
    except MemoryError:
        raise ReadError(
            "The file does not fit in memory. Save it as Parquet, and pass --stream with a "
            "--model-file, or explain a sample of its rows."
        ) from None
    if hints.missing:
        frame = _without_missing(frame, hints)
    lines = None if lines is None else lines[frame.index]
    frame, label = _take_label(frame, hints, remarks)
    if hints.target is not None:
        has_target = frame[hints.target].notna().to_numpy()
        frame = frame[has_target]
        lines = None if lines is None else lines[has_target]
    remarks += _case_remarks(frame)
    if not len(frame):
        raise ReadError(
            "No row has a value of the target." if n_read else "The file has no rows of data."
        )
    return Reading(path.name, frame, ", ".join(facts), label, n_read - len(frame), remarks, lines)


def _read_cells(
    data: bytes, hints: Hints, remarks: list[str]
) -> tuple[pd.DataFrame, Array, list[str]]:
    """Give the rows that have a target, the lines of all rows, and the format in words."""
    is_workbook = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    sheet = read_workbook(data, hints) if is_workbook else read_text(data, hints)
    body, named, header_line = layout.cut_table(sheet, hints, remarks)
    _check_columns([name for name, _ in named], hints)
    columns = {name: j for name, j in named if name not in hints.drop}
    rows = np.ones(len(body.lines), dtype=bool)
    if hints.target is not None:
        rows = ~body.column(columns[hints.target]).isin(["", *hints.missing]).to_numpy()
    if not rows.any():
        raise ReadError("No row has a value of the target.")
    frame, conventions = cells.convert(body.keep(rows), columns, hints)
    frame.index = pd.Index(np.flatnonzero(rows))
    if hints.target is not None and frame[hints.target].dtype.kind not in "iufbM":
        for word in frame[hints.target].dropna().unique():
            if str(word).lower() in cells.MISSING_WORDS:
                advice = f"If it means missing, pass --missing {word!r}."
                remarks.append(f"The target {word!r} counts as a class. {advice}")
    header = f"header on line {header_line}" if header_line else "no header"
    return frame, body.lines, [sheet.description, header, *conventions]


def _without_missing(frame: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """Apply --missing to typed columns, where numbers match by value however they were spelled."""
    spelled = [word.replace(",", ".") if hints.decimal != "." else word for word in hints.missing]
    spelled = [word for word in spelled if word in hints.missing or word[-4:-3] != "."]
    codes = pd.to_numeric(pd.Series(spelled, dtype=object), errors="coerce").dropna().tolist()
    for name in frame.columns:
        series = frame[name]
        is_category = isinstance(series.dtype, pd.CategoricalDtype)
        is_missing = series.isin(hints.missing) if series.dtype.kind == "O" else series.isna()
        if series.dtype.kind in "iuf" or is_category:
            values = pd.to_numeric(series.astype(object), "coerce") if is_category else series
            for code in codes:
                is_missing |= values.eq(code).fillna(False)
        if name == hints.target:
            frame = frame[~is_missing].copy()
        elif is_missing.any():
            frame[name] = series.mask(is_missing)
        if is_category:
            frame[name] = frame[name].cat.remove_categories(series[is_missing].dropna().unique())
    return frame


def _case_remarks(frame: pd.DataFrame) -> list[str]:
    remarks = []
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and pd.api.types.is_string_dtype(dtype):
            levels = pd.Series(frame[name].unique()).dropna().astype(str)
            twins = levels[levels.str.casefold().duplicated(keep=False)]
            if len(twins):
                alike = listing(sorted(twins, key=str.casefold), 4)
                remarks.append(
                    f"In {name!r}, {alike} differ only in case, and count as different values."
                )
    return remarks


def _unzipped(data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise ReadError(f"The gzip file is damaged ({error}). Copy it again.") from None


def _read_parquet(path: Path, data: bytes, hints: Hints, expected: Expected) -> pd.DataFrame:
    """Read a file's `data` or, where there is none, the folder."""
    try:
        frame = pd.read_parquet(io.BytesIO(data)) if data else read_frame(locate(path), expected)
    except MemoryError:
        raise
    except Exception as error:
        raise ReadError(f"The Parquet data cannot be read ({first_line(error)}).") from None
    frame = frame.rename(columns=str)
    _check_columns(list(frame.columns), hints)
    frame = frame.astype(dict.fromkeys(set(hints.categorical) - set(hints.drop), "category"))
    return frame.drop(columns=list(hints.drop))


def _check_columns(names: list[str], hints: Hints) -> None:
    check_names("--target", [hints.target], names)
    check_names("--drop", hints.drop, names)
    check_names("--categorical", hints.categorical, names)
    check_names("--id", [None if hints.id == "none" else hints.id], names)
    if hints.target is not None and hints.target in [*hints.drop, hints.id]:
        raise ReadError(
            f"{hints.target!r} is the target, so it cannot be dropped or be the row label."
        )
    counts = Counter(name for name in names if name not in hints.drop)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ReadError(
            f"The header has {listing(repeated)} more than once. Rename or --drop those columns."
        )


def _is_identifier(name: str, series: pd.Series, first: bool) -> bool:
    if name == "Unnamed: 0":
        return True
    if len(series) < _FEWEST_ROWS or not series.iloc[:200].dropna().is_unique:
        return False
    if not series.dropna().is_unique or series.count() < 0.9 * len(series):
        return False
    if series.dtype.kind in "iuf":
        numbers = pd.Series(series.to_numpy(dtype=np.float64, na_value=np.nan))
        if not (numbers.dropna() % 1 == 0).all():
            return False
        counts_rows = first and numbers.iloc[0] in (0, 1) and (np.diff(numbers) == 1).all()
        return bool(counts_rows or _ID_NAME.search(name))
    return column_from_series(series, name).kind == "level"


def _take_label(
    frame: pd.DataFrame, hints: Hints, remarks: list[str]
) -> tuple[pd.DataFrame, str | None]:
    """Move an identifier into the index. Further ones say nothing about other rows, and go."""
    if hints.id == "none" and "none" not in frame.columns:
        return frame, None
    wanted = {hints.target, hints.id, *hints.wanted, *hints.categorical}
    found = [
        str(name)
        for j, (name, dtype) in enumerate(frame.dtypes.items())
        if name not in wanted
        and (j == 0 or dtype.kind not in "iuf" or _ID_NAME.search(str(name)))
        and _is_identifier(str(name), frame[name], j == 0)
    ]
    label = hints.id or min(found, key=lambda name: name == "Unnamed: 0", default=None)
    if others := [name for name in found if name != label]:
        remarks.append(f"Left out as identifiers: {listing(others)}. To keep them, pass --id none.")
    if label is not None:
        frame = frame.set_index(label, drop=label not in hints.wanted).rename_axis(None)
    return frame.drop(columns=others), label
