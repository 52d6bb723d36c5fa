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

from cliqueml._data.column import column_from_series
from cliqueml._files import cells, layout
from cliqueml._files.dialect import read_text
from cliqueml._files.sheet import Hints, ReadError
from cliqueml._files.workbook import read_workbook
from cliqueml._messages import listing, suggestion
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import read_frame
from cliqueml._stream.storage import locate

_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|uuid))$|^(?i:id[ _].*|index|key|rownames?|row|nr|no\.?|#)$|[a-z](ID|Id)$"
)
#: With fewer rows, distinct values are no sign of an identifier.
_FEWEST_ROWS = 8


@dataclass(frozen=True)
class Reading:
    """The table, indexed by row label, and what was inferred."""

    frame: pd.DataFrame
    format: str
    label: str | None
    left_out: int
    remarks: list[str]

    def kinds(self) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {}
        for name, series in self.frame.items():
            kind = column_from_series(series, name).kind
            kinds.setdefault("category" if kind == "level" else kind, []).append(str(name))
        return kinds


def check_names(flag: str, names: Iterable[str | None], known: Iterable[object]) -> None:
    columns = list(known)
    for name in names:
        if name is not None and name not in columns:
            raise ReadError(f"{flag}: there is no column {name!r}. {suggestion(name, columns)}")


def read_table(path: Path, hints: Hints, expected: Expected | None = None) -> Reading:
    data = b"" if path.is_dir() else _unzipped(path.read_bytes())
    remarks: list[str] = []
    if path.is_dir() or data.startswith(b"PAR1"):
        frame, n_read = _select(
            _read_parquet(path if path.is_dir() else io.BytesIO(data), expected), hints, remarks
        )
        frame = frame.astype(dict.fromkeys(set(hints.categorical) - set(hints.drop), "category"))
        facts = ["Parquet"]
    else:
        is_workbook = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        sheet = read_workbook(data, hints) if is_workbook else read_text(data, hints)
        text, header_line = layout.cut_table(sheet, hints, remarks)
        kept, n_read = _select(text, hints, remarks)
        frame, conventions = cells.convert(kept, hints, sheet.usual_decimal)
        frame.index = text.index.get_indexer(kept.index)
        facts = [
            sheet.description,
            f"header on line {header_line}" if header_line else "no header",
            *conventions,
        ]
    frame, label = _take_label(frame, hints, remarks)
    if hints.target is not None:
        frame = frame[frame[hints.target].notna()]
    remarks += _case_remarks(frame)
    if not len(frame):
        raise ReadError(
            "No row has a value of the target." if n_read else "The file has no rows of data."
        )
    return Reading(frame, ", ".join(facts), label, n_read - len(frame), remarks)


def _case_remarks(frame: pd.DataFrame) -> list[str]:
    remarks = []
    for name, series in frame.items():
        if pd.api.types.is_string_dtype(series.dtype):
            levels = pd.Series(series.dropna().unique()).astype(str)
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


def _read_parquet(source: Path | io.BytesIO, expected: Expected | None) -> pd.DataFrame:
    try:
        if isinstance(source, Path):
            return read_frame(locate(source), expected or Expected()).rename(columns=str)
        return pd.read_parquet(source).rename(columns=str)
    except Exception as error:
        raise ReadError(
            f"The Parquet data cannot be read ({str(error).partition(chr(10))[0]})."
        ) from None


def _select(frame: pd.DataFrame, hints: Hints, remarks: list[str]) -> tuple[pd.DataFrame, int]:
    """Check the named columns and drop the unwanted ones, before any of them is typed."""
    check_names("--target", [hints.target], frame.columns)
    check_names("--drop", hints.drop, frame.columns)
    check_names("--categorical", hints.categorical, frame.columns)
    check_names("--id", [None if hints.label == "none" else hints.label], frame.columns)
    if hints.target is not None and hints.target in [*hints.drop, hints.label]:
        raise ReadError(
            f"{hints.target!r} is the target, so it cannot be dropped or be the row label."
        )
    frame = frame.drop(columns=list(hints.drop))
    repeated = [name for name, count in Counter(frame.columns).items() if count > 1]
    if repeated:
        raise ReadError(
            f"The header has {listing(repeated)} more than once. Rename or --drop those columns."
        )
    if hints.target is None or not isinstance(frame[hints.target].dtype, pd.StringDtype):
        return frame, len(frame)
    target = frame[hints.target]
    known = target[target.notna() & (target != "") & ~target.isin(hints.missing)]
    gaps = cells.is_gap_word(known)
    if (
        gaps.any()
        and known[~gaps].str.fullmatch(r"[^\d]*").all()
        and not known.str.lower().isin(["true", "false"]).any()
    ):
        word = known[gaps].iloc[0]
        remarks.append(
            f"The target {word!r} counts as a class. If it means missing, pass --missing {word!r}."
        )
    return frame[target.notna() & (target != "") & ~target.isin(hints.missing)], len(frame)


def _is_identifier(name: str, series: pd.Series, first: bool) -> bool:
    if name == "Unnamed: 0":
        return True
    if (
        len(series) < _FEWEST_ROWS
        or not series.dropna().is_unique
        or series.count() < 0.9 * len(series)
    ):
        return False
    if series.dtype.kind in "iuf":
        whole = bool((series.dropna() % 1 == 0).all())
        counts_rows = (
            first and whole and series.iloc[0] in (0, 1) and bool((np.diff(series) == 1).all())
        )
        return counts_rows or (whole and bool(_ID_NAME.search(name)))
    return column_from_series(series, name).kind == "level"


def _take_label(
    frame: pd.DataFrame, hints: Hints, remarks: list[str]
) -> tuple[pd.DataFrame, str | None]:
    """Move an identifier into the index. Further ones say nothing about other rows, and go."""
    if hints.label == "none" and "none" not in frame.columns:
        return frame, None
    wanted = {hints.target, hints.label, *hints.wanted, *hints.categorical}
    found = [
        str(name)
        for j, (name, series) in enumerate(frame.items())
        if name not in wanted and _is_identifier(str(name), series, j == 0)
    ]
    label = hints.label or next(
        (name for name in found if name != "Unnamed: 0"), next(iter(found), None)
    )
    others = [name for name in found if name != label]
    if others:
        remarks.append(f"Left out as identifiers: {listing(others)}. To keep them, pass --id none.")
    if label is not None:
        frame = frame.set_index(label, drop=label not in hints.wanted).rename_axis(None)
    return frame.drop(columns=others), label
