"""Write importance.csv."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from cliqueml._machine import atomic

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if runs and not _NUMBER.fullmatch(value) else value


def write_importance(values: pd.DataFrame, path: Path) -> None:
    label = "row"
    while label in values.columns:
        label = f"_{label}"
    frame = values.set_axis([_inert(name) for name in values.columns], axis=1)
    frame.index = pd.Index([_inert(row) for row in values.index], tupleize_cols=False)
    with atomic(path) as draft:
        frame.to_csv(draft, index_label=label, encoding="utf-8", compression=None)
