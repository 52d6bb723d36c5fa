"""The one CSV writer. Users' text stays text: no cell splits a row, and none runs as a formula."""

import csv
import re
from typing import Any

import pandas as pd

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[ ]*[\t\r]")  # noqa: RUF001


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Write a frame, with its index first."""
    safe = frame.set_axis([_inert(name) for name in frame.columns], axis=1)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(j, frame.iloc[:, j].astype(object).map(_inert).to_numpy())
    labels = [_inert(label) for label in frame.index]
    safe.index = pd.Index(labels, name=_inert(frame.index.name), tupleize_cols=False)
    text = safe.to_csv(lineterminator="\n")
    if "\r" in text:  # Python's writer leaves a cell with a lone carriage return unquoted.
        text = safe.to_csv(lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("utf-8")
