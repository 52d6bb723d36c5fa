"""The sample of rows that the report's explorer draws, as JSON-ready data."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._result.contents import Contents
from cliqueml._result.figures import cell_text
from cliqueml._typing import Array

#: Together these keep the data under about 8 MB, and the drawing quick.
_MOST_ROWS = 4000
_MOST_CELLS = 200_000
_MOST_COLUMNS = 300
_LONGEST_TEXT = 200


def _numbers(values: Array, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values]


def _variable(name: Any, series: pd.Series) -> dict[str, Any]:
    column = column_from_series(series, name)
    if column.kind == "level":
        codes, levels = pd.factorize(series, sort=True)
        names = [cell_text(level)[:_LONGEST_TEXT] for level in levels]
        return {
            "name": str(name),
            "kind": "level",
            "levels": names,
            "values": [None if c < 0 else int(c) for c in codes],
        }
    if column.keys.dtype.kind == "M":
        return {"name": str(name), "kind": "date", "values": _numbers(1000 * column.floats(), 15)}
    infinite = {
        int(i): cell_text(series.iloc[i]) for i in np.flatnonzero(np.isinf(column.floats()))
    }
    return {
        "name": str(name),
        "kind": "number",
        "values": _numbers(column.floats(), 10),
        "infinite": infinite,
    }


def row_data(contents: Contents, features: list[Any]) -> dict[str, Any]:
    """`features` are the leading ones, in order."""
    needed = [contents.columns[name][0] for name in features]
    columns = list(dict.fromkeys([*needed, *contents.table.names]))[:_MOST_COLUMNS]
    n = min(len(contents.scored), _MOST_ROWS, _MOST_CELLS // len(columns))
    picks = np.sort(np.random.default_rng(0).choice(len(contents.scored), n, replace=False))
    rows = contents.scored[picks]
    variables = [_variable(name, contents.variable(name, "report").iloc[rows]) for name in columns]
    target = None
    if isinstance(contents.target, pd.Series):
        series = contents.target.iloc[rows]
        series = series.astype("category") if contents.task.has_classes else series
        target = len(variables)
        variables.append(_variable("target" if series.name is None else series.name, series))
    regions = {region.feature: region for region in contents.regions()}

    def feature(name: Any) -> dict[str, Any]:
        f = contents.position(name)
        region = regions.get(name)
        return {
            "name": str(name),
            "variable": columns.index(contents.columns[name][0]),
            "isGroup": len(contents.columns[name]) > 1,
            "values": _numbers(contents.values[rows, f], 4),
            "stderr": None if contents.stderr is None else _numbers(contents.stderr[rows, f], 2),
            "region": region and {
                "name": "Region", "kind": "level", "levels": [str(region.rule), "Elsewhere"],
                "values": (~region.inside[picks]).astype(int).tolist(), "sentence": region.sentence,
            },
        }  # fmt: skip

    return {
        "labels": [str(label)[:_LONGEST_TEXT] for label in contents.data.index[rows]],
        "loss": _numbers(contents.baseline_loss[rows], 4),
        "variables": variables,
        "target": target,
        "features": [feature(name) for name in features],
    }
