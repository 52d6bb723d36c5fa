"""Whether two runs can be compared, and whether they explain the same rows."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._messages import listing, show
from cliqueml._result.contents import Contents

_SAME_GRID = "Give both the same grid and n_grid."
#: Each setting that must agree, with the fix.
_SETTINGS = {
    "task": "Compare runs of one task.",
    "labelled": "Give y to both, or to neither.",
    "loss": "Give both the same loss.",
    "loss_parameter": "Give both the same loss, as in loss=('pinball', 0.9).",
    "times": "Give both the same times, as loss=('integrated_brier', times).",
    "grid": _SAME_GRID,
    "n_grid": _SAME_GRID,
}
SAME_REFERENCE = "Pass the same reference to explain_fitted for both, such as the training rows."


def check_comparable(a: Contents, b: Contents) -> None:
    for key, fix in _SETTINGS.items():
        first, second = (dict(one.settings).get(key) for one in (a, b))
        if first != second:
            raise ValueError(f"The runs differ in {key}: {show(first)} and {show(second)}. {fix}")
    if set(a.settings["classes"] or []) != set(b.settings["classes"] or []):
        classes = " and ".join(listing(one.settings["classes"] or []) for one in (a, b))
        raise ValueError(f"The runs have different classes: {classes}. Give both the same labels.")
    odd = [
        name
        for name in {**a.columns, **b.columns}
        if set(a.columns.get(name, [])) != set(b.columns.get(name, []))
    ]
    if odd:
        raise ValueError(
            f"The runs explain different features: {listing(odd)} are not in both, or hold other "
            "columns. Give both the same features and feature_groups."
        )
    digests = {one.settings.get("grid_digest") for one in (a, b)} - {None}
    if len(digests) > 1 or a.settings["reference_rows"] != b.settings["reference_rows"]:
        raise ValueError(f"The runs' grids hold different values. {SAME_REFERENCE}")
    if not a.settings["labelled"]:
        a.matrix("effects")
        b.matrix("effects")
        if (a.settings["output"], a.settings["scale"]) != (
            b.settings["output"],
            b.settings["scale"],
        ):
            raise ValueError(
                "The runs' effects follow different outputs. Give both the same output."
            )


def have_same_rows(a: Contents, b: Contents) -> bool:
    """Compare the values, since a frame's library and dtypes may differ between two models."""
    shared = [name for name in a.table.names if b.table.has(name)]
    if len(a.fold) != len(b.fold) or not all(
        _equal(a.variable(n, "data"), b.variable(n, "data")) for n in shared
    ):
        return False
    if a.target is not None and b.target is not None:
        first, second = (pd.DataFrame(one.target) for one in (a, b))
        columns = zip(first.items(), second.items(), strict=False)
        if first.shape != second.shape or not all(_equal(x, y) for (_, x), (_, y) in columns):
            return False
    if not np.array_equal(a.design.weights, b.design.weights):
        raise ValueError(
            "The runs weight the same rows differently. Give both the same sample_weight."
        )
    return True


def _equal(first: Any, second: Any) -> bool:
    x, y = (column_from_series(one, one.name) for one in (first, second))
    if not np.array_equal(x.missing, y.missing):
        return False
    if x.kind != "level" and x.kind == y.kind:
        return bool(
            np.allclose(
                x.floats(),
                y.floats(),
                rtol=1e-6 if x.kind == "number" else 0,
                atol=0,
                equal_nan=True,
            )
        )
    return bool((x.keys[~x.missing].astype(object) == y.keys[~x.missing].astype(object)).all())
