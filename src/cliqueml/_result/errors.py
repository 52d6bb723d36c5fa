"""Where the model fails: slices of high loss, what kind of failure each is, and what misleads it there."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cliqueml._analysis.contrasts import format_ratio, size_ratio
from cliqueml._analysis.means import mean_interval
from cliqueml._analysis.second_model import Lesson
from cliqueml._analysis.significance import mean_test
from cliqueml._analysis.slices import Slice, find_slices, is_higher, tamed
from cliqueml._result import pushes
from cliqueml._result.contents import Contents
from cliqueml._result.figures import joined
from cliqueml._result.learning import lessons_in
from cliqueml._result.sizes import mean_loss, measure_of
from cliqueml._typing import Array

_MOST = 3
_LEAST_RATIO = 1.6
#: A model is biased in a slice if the mean residual makes this share of its squared error there.
_BIAS_SHARE = 0.15
#: A classifier knew its risk if its Brier loss is under this multiple of what it expected.
_EXPECTED = 1.3
_COLUMNS = [
    "by", "threshold", "rule", "ratio", "ci_low", "ci_high", "n_inside", "n_outside", "loss_inside",
    "loss_outside", "by2", "threshold2", "alternatives", "kind", "bias", "misleading", "sentence",
    "learnable",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Failure:
    """The ratio, its interval and the two losses come from the confirming rows."""

    slice: Slice
    ratio: float
    interval: tuple[float, float]
    loss_inside: float
    loss_outside: float
    kind: str | None
    bias: float
    misleading: tuple[Hashable, ...]
    lesson: Lesson | None


def find_failures(contents: Contents) -> list[Failure]:
    if "failures" not in contents.searches:
        contents.searches["failures"] = _search(contents)
    return contents.searches["failures"]


def _search(contents: Contents) -> list[Failure]:
    if not contents.settings["labelled"]:
        raise ValueError(
            "Without y there are no errors to find. Explain labelled rows; a detector has no target."
        )
    rows = contents.scored
    if not len(rows) or np.abs(contents.baseline_loss[rows]).max() <= contents.rounding:
        return []
    design = contents.design.take(rows)
    loss = contents.baseline_loss[rows]
    loss = loss - min(0.0, loss.min())  # A custom loss may be negative.

    def matters(inside: Array, outside: Array) -> bool:
        high = np.average(loss[inside], weights=design.weights[inside])
        low = np.average(loss[outside], weights=design.weights[outside])
        return bool(high >= _LEAST_RATIO * low)

    def search(score: Array, most: int) -> list[Slice]:
        column_of = partial(contents.column, rows=rows)
        return find_slices(score, contents.rule_names, column_of, design, matters, most)

    slices = []
    if (brier := _brier(contents, rows)) is not None:  # First, where it is worse than it expects.
        slices = search(brier[0] - brier[1], most=_MOST - 1)
    for one in search(tamed(loss), most=_MOST):
        if all((one.inside & other.inside).sum() < one.inside.sum() / 2 for other in slices):
            slices.append(one)
    lessons = lessons_in(contents, slices[:_MOST])
    failures = list(map(partial(_describe, contents, loss), slices, lessons))
    return sorted(failures, key=lambda one: (one.kind == "boundary", -_severity(one)))


def _severity(failure: Failure) -> float:
    return failure.loss_inside if np.isnan(failure.ratio) else failure.ratio


def why_no_failures(contents: Contents) -> str | None:
    """Say why a search may have found nothing, if the rows or groups are too few."""
    if contents.why_no_regions() is None:
        return None
    units = "rows" if contents.groups is None else "rows or groups"
    return f"The {units} are too few to confirm a pattern in the errors."


def _brier(contents: Contents, rows: Array) -> tuple[Array, Array] | None:
    """Give each row's Brier loss, and the one that the model's own probabilities expect."""
    if not contents.task.has_classes or contents.settings.get("scale") != "probability":
        return None
    chances = np.asarray(contents.predictions)[rows]
    truth = contents.true_classes[rows, None] == np.arange(chances.shape[1])
    return np.square(chances - truth).mean(axis=1), (chances * (1 - chances)).mean(axis=1)


def _describe(contents: Contents, loss: Array, found: Slice, lesson: Lesson | None) -> Failure:
    design = contents.design.take(contents.scored)
    held = found.confirming
    inside = found.inside[held]
    ratio, low, high = size_ratio(loss[held], inside, ~inside, design.take(held))
    own = contents.baseline_loss[contents.scored][held]
    a, b = (float(np.average(own[s], weights=design.weights[held][s])) for s in (inside, ~inside))
    if contents.baseline_loss[contents.scored].min() < 0:  # A ratio needs a true zero.
        ratio = low = high = np.nan
    kind, bias = _kind(contents, contents.scored[held[inside]], contents.scored[held[~inside]])
    misleading = _misleading(contents, contents.scored[found.inside])
    return Failure(found, ratio, (low, high), a, b, kind, bias, misleading, lesson)


def _kind(contents: Contents, rows: Array, others: Array) -> tuple[str | None, float]:
    """Give the kind of failure in these rows, and the mean prediction less the truth."""
    design = contents.design.take(rows)
    residuals = contents.residuals
    bias = np.nan
    if residuals is not None and contents.settings["loss"] != "pinball":
        bias, low, high = (float(one[0]) for one in mean_interval(-residuals[rows, None], design))
        squares = np.average(np.square(residuals[rows]), weights=design.weights)
        if low * high > 0 and bias**2 >= _BIAS_SHARE * squares:
            return "biased", bias
    if (brier := _brier(contents, rows)) is not None:
        actual, expected = np.average(brier, axis=1, weights=design.weights)
        return "boundary" if actual < _EXPECTED * expected else "overconfident", bias
    if contents.task.has_classes and contents.settings.get("scale") == "margin":
        lead = np.diff(np.sort(np.asarray(contents.predictions), axis=1)[:, -2:])[:, 0]
        return "boundary" if lead[rows].mean() < 0.7 * lead[others].mean() else "noisy", bias
    return None if np.isnan(bias) else "noisy", bias


def _misleading(contents: Contents, rows: Array) -> tuple[Hashable, ...]:
    """Name the features whose other values would surely lower the loss in these rows."""
    design = contents.design.take(rows)
    if design.n_units() < 3:
        return ()
    harm, p_values = mean_test(-contents.values[rows], design, 1.0)
    loss = np.average(contents.baseline_loss[rows], weights=design.weights)
    is_clear = (p_values < 0.05 / len(harm)) & (harm > 0.02 * abs(loss))
    return tuple(contents.names[[f for f in np.argsort(-harm) if is_clear[f]][:3]])


def headline(contents: Contents, failure: Failure) -> str:
    measure = measure_of(contents.settings)
    there = f"{measure.text(failure.loss_inside)} where {failure.slice.rule}"
    parts = [
        f"The {measure.name} is {there}, against {measure.text(failure.loss_outside)} elsewhere"
    ]
    ratio = measure.ratio(failure.ratio)
    if 1.05 <= ratio < np.inf:
        parts[0] += f" ({format_ratio(ratio)} as large)"
    parts[0] += f", in {pushes.CHECKING_ROWS}{pushes.with_class_weights(contents.settings)}"
    if failure.kind == "biased":
        name = pushes.prediction_name(contents)
        size = pushes.amount(pushes.without_link(contents), failure.bias)
        side = "high" if failure.bias > 0 else "low"
        parts.append(f"there, {name} is too {side} by {size} on average")
    elif failure.kind == "overconfident":
        parts.append("there, the model is surer than it should be")
    elif failure.kind == "boundary" and contents.settings["scale"] == "margin":
        parts.append("these rows lie nearer to the decision boundary")
    elif failure.kind == "boundary":
        parts.append("the model's own chances allow for that much error")
    if failure.misleading:
        verb = "misleads" if len(failure.misleading) == 1 else "mislead"
        parts.append(f"{joined(failure.misleading)} {verb} it there")
    return "; ".join(parts)


def advice(contents: Contents, failure: Failure) -> str:
    if failure.lesson is None:
        return ""
    left = measure_of(contents.settings).text(failure.loss_inside * failure.lesson.left)
    lowers = f"lowers the error there to about {left}"
    if names := [contents.rule_names[j] for j in failure.lesson.columns]:
        return f"More work can help: a second model {lowers}, mainly from {joined(names)}"
    if failure.lesson.left < 1:
        return f"Rescaling the predictions {lowers}, and the rest is unexplained"
    return "A second model does not clearly help there, so the error is unexplained"


def sentence(contents: Contents, failure: Failure) -> str:
    return ". ".join(filter(None, [headline(contents, failure), advice(contents, failure)]))


def growth(contents: Contents) -> list[str]:
    """Say so if the loss of a regression rises from each third of its predictions to the next."""
    rows = contents.weighted_rows
    if contents.residuals is None or contents.task.categorical or contents.why_no_regions():
        return []
    predictions = contents.followed_prediction
    thirds = np.array_split(rows[np.argsort(predictions[rows], kind="stable")], 3)
    low, middle, high = (mean_loss(contents, third) for third in thirds)
    is_rising = contents.rounding < low < middle < high and high >= _LEAST_RATIO * low
    is_spread = all(np.diff([np.median(predictions[third]) for third in thirds]) > 0)
    is_sure = is_higher(contents.baseline_loss, thirds[2], thirds[0], contents.design, 0.01)
    if not (is_rising and is_spread and is_sure):
        return []
    measure = measure_of(contents.settings)
    return [
        f"Errors grow with the prediction: the {measure.name} is {measure.text(high)} in the third "
        f"of the rows with the highest predictions, against {measure.text(low)} in the lowest third."
    ]


def error_table(contents: Contents) -> pd.DataFrame:
    lines = []
    for failure in find_failures(contents):
        low, high = failure.interval
        more = {"ci_low": low, "ci_high": high, "sentence": sentence(contents, failure)}
        more["learnable"] = failure.lesson and bool(failure.lesson.columns)
        lines.append(vars(failure) | failure.slice.table_columns() | more)
    return pd.DataFrame(lines, columns=_COLUMNS).astype({"learnable": "boolean"})
