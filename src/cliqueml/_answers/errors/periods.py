"""Whether the errors change over time: a period of steady bias, or one of larger errors.

1. The dated rows are cut into up to 60 stretches of time. That needs 50 rows and 10 distinct times.
   Three date columns or index levels are tried at most.
2. Three series are searched: the errors, their negatives, and the ranks of the loss. The errors are
   clipped at their 1st and 99th percentiles.
3. The run of stretches whose mean stands highest above the rest must pass a t test at 3 in a
   million. The variance is multiplied by `(1 + r) / (1 − r)`, where `r` is the correlation between
   what the two means leave of neighbouring stretches.
4. The period's ends move to the times that best part the two means.
5. A bias must make 15% of the squared error there. Larger errors must have 1.6 times the other
   rows' loss, and lie mostly outside a biased period.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import capitalised, value_text
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.summary.loss_words import mean_loss, measure_of
from cliqueml._answers.summary.means import rounding_of
from cliqueml._result.result import Result, cached
from cliqueml._stats.slices import tamed
from cliqueml._stats.timelines import Timeline, timelines
from cliqueml._typing import Array

#: Rows have larger errors from this multiple of the other rows' loss on.
LEAST_RATIO = 1.6
#: A model is biased in some rows if the mean residual makes this share of its squared error there.
BIAS_SHARE = 0.15
_MOST_TIMELINES = 3
#: The chance that independent errors are said to come in runs.
_RUNS_LEVEL = 0.002


def signed_errors(result: Result) -> Array | None:
    """Give the prediction less the truth ``(rows,)``, where that should be zero on average."""
    return None if result.residuals is None or result.run.loss == "pinball" else -result.residuals


@cached
def _timelines(result: Result) -> list[tuple[Timeline, Array]]:
    """Give each order in time with its rows. A forward split shows that the rows are in order."""
    rows = result.weighted_rows
    if not result.run.labelled or not len(rows) or mean_loss(result, rows) <= rounding_of(result):
        return []
    found = list(islice(timelines(result.table), _MOST_TIMELINES))
    is_in_order = any(note.kind in ("earlier_rows", "stretches") for note in result.notes)
    if not found and (is_in_order or result.run.cv == "TimeSeriesSplit"):
        found = [Timeline("the order of the rows", np.arange(len(result.fold)))]
    dated = [rows if one.dates is None else rows[one.dates.notna().iloc[rows]] for one in found]
    return [(one.take(known), known) for one, known in zip(found, dated, strict=True)]


@cached
def find_periods(result: Result) -> list[dict[str, Any]]:
    """Give lines of `Explanation.errors`, for the first order in time that has any."""
    for timeline, rows in _timelines(result):
        if lines := list(_periods(result, timeline, rows)):
            return lines
    return []


def _periods(result: Result, timeline: Timeline, rows: Array) -> Iterator[dict[str, Any]]:
    weights = result.design.weights[rows]
    is_biased = np.zeros(len(rows), dtype=bool)
    if (errors := signed_errors(result)) is not None:
        for signed in (errors[rows], -errors[rows]):
            inside = timeline.high_period(tamed(signed), weights)
            if inside is not None and _is_steady(signed, weights * inside):
                is_biased |= inside
                yield _line(result, timeline, rows, inside, "biased")
    ranks = pd.Series(result.baseline_loss[rows]).rank().to_numpy()
    inside = timeline.high_period(ranks, weights)
    if inside is not None and is_biased[inside].mean() < 0.5:
        line = _line(result, timeline, rows, inside, None if errors is None else "noisy")
        if line["loss_inside"] >= LEAST_RATIO * line["loss_outside"]:
            yield line


def _is_steady(errors: Array, weights: Array) -> bool:
    """Say whether these errors lie well above zero. A wild row does not hide that."""
    mean, calm_mean, squares = np.average([errors, tamed(errors), tamed(errors) ** 2], 1, weights)
    return bool(mean > 0 and calm_mean > np.sqrt(BIAS_SHARE * squares))


def _line(
    result: Result, timeline: Timeline, rows: Array, inside: Array, kind: str | None
) -> dict[str, Any]:
    """Describe a period. Its own rows chose it, so its ratio has no interval."""
    places = np.flatnonzero(inside)[np.argsort(timeline.steps[inside])]
    there, elsewhere = mean_loss(result, rows[inside]), mean_loss(result, rows[~inside])
    by = None if timeline.dates is None else timeline.dates.name
    if timeline.dates is None:
        start, end = rows[places[[0, -1]]]
        rule = f"from row {start} to row {end}"
    else:
        start, end = timeline.dates.iloc[places[[0, -1]]]
        rule = f"from {value_text(start)} to {value_text(end)}"
    if by is not None and len(_timelines(result)) > 1:
        rule = f"for {by} {rule}"
    errors = signed_errors(result)
    bias = np.nan
    if errors is not None:
        bias = np.average(errors[rows[inside]], weights=result.design.weights[rows[inside]])
    if kind == "biased" and errors is not None:
        scale = prediction_scale(result)
        side = "high" if bias > 0 else "low"
        finding = f"{scale.name()} is too {side} by {scale.amount(bias)} on average."
        if not result.task.categorical:
            count = (errors[rows[inside]] * bias > 0).sum()
            finding += f" It is too {side} in {count:,} of those {len(places):,} rows."
    else:
        measure = measure_of(result.run)
        sizes = f"{measure.text(there)}, against {measure.text(elsewhere)}"
        finding = f"the {measure.name} is {sizes} at other times."
    return {
        "by": by, "threshold": start, "by2": by, "threshold2": end, "rule": rule, "kind": kind,
        "ratio": there / elsewhere if elsewhere > 0 else np.nan, "bias": bias,
        "n_inside": len(places), "n_outside": len(rows) - len(places), "loss_inside": there,
        "loss_outside": elsewhere, "alternatives": (), "misleading": (),
        "sentence": f"{capitalised(rule)}, {finding}".removesuffix("."),
    }  # fmt: skip


def over_time(result: Result) -> list[str]:
    """Describe the periods. Without any, say if rows that are near in time still err alike."""
    if lines := find_periods(result):
        return [f"{line['sentence']}." for line in lines]
    errors = signed_errors(result)
    for timeline, rows in _timelines(result):
        if errors is not None and timeline.persists(errors[rows, None], _RUNS_LEVEL):
            return [
                "The errors come in runs: rows that are near in time tend to err in one direction."
            ]
    return []
