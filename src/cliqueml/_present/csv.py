"""The one CSV writer. Users' text stays text: no cell splits a row, and none runs as a formula."""

import csv
import io
import re
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[ ]*[\t\r]")  # noqa: RUF001
#: Text that starts with a letter or a digit is no formula, so it needs no closer look.
_MAY_RUN = r"^[^\pL\pN]"


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value


def _cells(values: pd.Series | pd.Index) -> pa.Array:
    """Arrow writes the numbers, and quotes every text."""
    if values.dtype.kind in "iuf" and isinstance(values.dtype, np.dtype):
        return pa.array(values.to_numpy(), from_pandas=True)
    if isinstance(values.dtype, pd.StringDtype):
        texts = pa.array(values.array).cast(pa.large_string())
        if not pc.any(pc.match_substring_regex(texts, _MAY_RUN)).as_py():
            return texts
    return pa.array([_text(one) for one in values.tolist()], pa.large_string())


def _text(value: Any) -> str | None:
    if value is None or value is pd.NA or value != value:
        return None
    is_day = isinstance(value, pd.Timestamp) and value.tz is None and value == value.normalize()
    return str(value.date() if is_day else _inert(value))


def write_csv(frame: pd.DataFrame, sink: BinaryIO) -> None:
    """Write a frame, with its index first."""
    header = io.StringIO()
    csv.writer(header).writerow(map(_inert, [frame.index.name, *frame.columns]))
    sink.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    columns = [_cells(frame.index.to_flat_index()), *(_cells(one) for _, one in frame.items())]
    table = pa.table(columns, list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
