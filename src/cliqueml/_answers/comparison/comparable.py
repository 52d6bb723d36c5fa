"""Whether two runs can be compared, and whether they explain the same rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.output_scale import effect_scale
from cliqueml._data.column import column_from_series
from cliqueml._messages import listing, show
from cliqueml._note import option
from cliqueml._question.tasks import SURVIVAL
from cliqueml._result.result import Result
from cliqueml._typing import Array

_MOST_SORTED = 200
_SAME_GRID = "Give both the same grid and n_grid."
#: Each field of the runs that must agree, with the fix.
_OPTIONS = {
    "task": "Compare runs of one task.",
    "times": "Give both the same times, as loss=('integrated_brier', times).",
    "grid": _SAME_GRID,
    "n_grid": _SAME_GRID,
}
_LOSS_OPTIONS = {
    "labelled": "Give y to both, or compare with {}.",
    "loss": "Give both the same loss.",
    "loss_parameter": "Give both the same loss, as in loss=('pinball', 0.9).",
}
SAME_REFERENCE = "Pass the same reference to explain_fitted for both, such as the training rows."


def check_comparable(a: Result, b: Result, of_loss: bool) -> None:
    for key, fix in (_OPTIONS | _LOSS_OPTIONS if of_loss else _OPTIONS).items():
        first, second = (getattr(one.run, key) for one in (a, b))
        if first != second:
            fix = fix.format(option("what", "prediction"))
            raise ValueError(f"The runs differ in {key}: {show(first)} and {show(second)}. {fix}")
    if set(a.run.classes or []) != set(b.run.classes or []):
        classes = " and ".join(listing(one.run.classes or []) for one in (a, b))
        raise ValueError(f"The runs have different classes: {classes}. Give both the same labels.")
    widths = [pd.DataFrame(one.target).shape[1] for one in (a, b)]
    if of_loss and widths[0] != widths[1] and a.task is not SURVIVAL:
        raise ValueError(
            f"The runs have {widths[0]} and {widths[1]} target columns. Give both the same targets."
        )
    features = a.columns | b.columns
    odd = [one for one in features if set(a.columns.get(one, [])) != set(b.columns.get(one, []))]
    if odd:
        raise ValueError(
            f"The runs explain different features: {listing(odd)} are not in both, or hold other "
            "columns. Give both the same features and feature_groups."
        )
    digests = {one.run.grid_digest for one in (a, b)} - {None}
    if len(digests) > 1 or a.run.reference_rows != b.run.reference_rows:
        raise ValueError(f"The runs' grids hold different values. {SAME_REFERENCE}")
    if not of_loss:
        _check_outputs(a, b)


def _check_outputs(a: Result, b: Result) -> None:
    for one in (a, b):
        one.matrix("effects")
        if one.run.output is None:
            raise ValueError(
                "Each row's effects follow its own class, which would hide a shift from one class "
                f"to another. Explain both with {option('output')} set to one of {listing(one.run.outputs)}."
            )
        if one.are_pairs and one.run.additive_scale != "output":
            raise ValueError("Pairs are not on the predictions' scale. Compare the whole results.")
    outputs = [one.run.output for one in (a, b)]
    if a.task is not SURVIVAL and not a.task.has_classes and any(map(_has_unnamed_outputs, (a, b))):
        outputs = [(len(one.run.outputs), one.followed[0], one.against) for one in (a, b)]
    scales = {(one.run.scale, one.run.additive_scale) for one in (a, b)}
    if outputs[0] != outputs[1] or len(scales) > 1:
        raise ValueError(
            f"The runs' effects follow different outputs or scales: {effect_scale(a).name()} and "
            f"{effect_scale(b).name()}. Give both the same output and scale, and the same name for y."
        )


def _has_unnamed_outputs(run: Result) -> bool:
    return run.run.outputs == list(range(len(run.run.outputs)))


def in_order_of(a: Result, b: Result, of_loss: bool) -> Result:
    """Give b in the order of a's rows if it holds the same ones, and otherwise as it is."""
    if len(a.fold) != len(b.fold) or have_same_data(a, b):
        return b
    shared = [name for name in a.table.names if b.table.has(name)]
    first, second = (_sorted_rows(one, shared, of_loss) for one in (a, b))
    ordered = b.take(second[np.argsort(first)])
    return ordered if have_same_data(a, ordered) else b


def _sorted_rows(result: Result, names: list[Hashable], of_loss: bool) -> Array:
    rows = np.arange(len(result.fold))
    columns = [result.column(name, rows) for name in names[:_MOST_SORTED]]
    targets = pd.DataFrame(result.target if of_loss else None)
    columns += [column_from_series(y, name) for name, y in targets.items()]
    keys = [one.keys.astype(str) if one.kind == "level" else one.floats() for one in columns]
    return np.lexsort([result.sample_design.weights, *keys[::-1]])


def have_same_data(a: Result, b: Result) -> bool:
    """Compare the values, since a frame's library and dtypes may differ between two models."""
    shared = [name for name in a.table.names if b.table.has(name)]
    return len(a.fold) == len(b.fold) and all(_equal(a.series(n), b.series(n)) for n in shared)


def have_same_rows(a: Result, b: Result, of_loss: bool) -> bool:
    if not have_same_data(a, b):
        return False
    if of_loss:
        first, second = (pd.DataFrame(one.target) for one in (a, b))
        columns = zip(first.items(), second.items(), strict=False)
        if first.shape != second.shape or not all(_equal(x, y) for (_, x), (_, y) in columns):
            return False
    if not np.array_equal(a.sample_design.weights, b.sample_design.weights):
        raise ValueError(
            "The runs weight the same rows differently. Give both the same sample_weight."
        )
    return True


def _equal(first: Any, second: Any) -> bool:
    x, y = (column_from_series(one, one.name) for one in (first, second))
    if not np.array_equal(x.missing, y.missing):
        return False
    if x.kind != "level" and x.kind == y.kind:
        tolerance = 1e-6 if x.kind == "number" else 0
        return bool(np.allclose(x.floats(), y.floats(), rtol=tolerance, atol=0, equal_nan=True))
    return bool((x.keys[~x.missing].astype(object) == y.keys[~x.missing].astype(object)).all())
