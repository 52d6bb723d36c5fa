"""Where the model fails: slices of high loss, what kind of failure each is, and what misleads it there."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cliqueml._answers.directions import pushes
from cliqueml._answers.errors.learning import lessons_in
from cliqueml._answers.errors.periods import BIAS_SHARE, LEAST_RATIO, find_periods, signed_errors
from cliqueml._answers.formatting import format_ratio, joined
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.regions.regions import why_no_regions
from cliqueml._answers.summary.loss_words import mean_loss, measure_of
from cliqueml._answers.summary.means import rounding_of
from cliqueml._result.result import Result, cached
from cliqueml._stats.means import mean_interval, size_ratio
from cliqueml._stats.second_model import Lesson
from cliqueml._stats.significance import mean_test
from cliqueml._stats.slices import Slice, find_slices, is_higher, tamed
from cliqueml._typing import Array

_MOST = 3
#: A classifier knew its risk if its Brier loss is under this multiple of what it expected.
_EXPECTED = 1.3
#: Errors that are merely larger make a finding from this printed ratio on.
_NOTABLE = 1.25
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

    @property
    def is_learnable(self) -> bool | None:
        """Whether a second model lowers the loss here, or None if none was tried."""
        return None if self.lesson is None else bool(self.lesson.columns)


@cached
def find_failures(result: Result) -> list[Failure]:
    """Find the slices of high loss, the most severe first."""
    if not result.run.labelled:
        raise ValueError(
            "Without y there are no errors to find. Explain labelled rows; a detector has no target."
        )
    rows = result.scored
    if not len(rows) or np.abs(result.baseline_loss[rows]).max() <= rounding_of(result):
        return []
    design = result.design.take(rows)
    loss = result.baseline_loss[rows]
    loss = loss - min(0.0, loss.min())  # A custom loss may be negative.

    def matters(inside: Array, outside: Array) -> bool:
        high = np.average(loss[inside], weights=design.weights[inside])
        low = np.average(loss[outside], weights=design.weights[outside])
        return bool(high >= LEAST_RATIO * low)

    def search(score: Array, most: int) -> list[Slice]:
        column_of = partial(result.column, rows=rows)
        return find_slices(score, result.rule_names, column_of, design, matters, most)

    slices = []
    if (brier := _brier(result, rows)) is not None:  # First, where it is worse than it expects.
        slices = search(brier[0] - brier[1], most=_MOST - 1)
    for one in search(tamed(loss), most=_MOST):
        if all((one.inside & other.inside).sum() < one.inside.sum() / 2 for other in slices):
            slices.append(one)
    lessons = lessons_in(result, slices[:_MOST])
    failures = list(map(partial(_describe, result, loss), slices, lessons))
    failures.sort(key=lambda one: -(one.loss_inside if np.isnan(one.ratio) else one.ratio))
    return sorted(failures, key=lambda one: one.kind == "boundary")


def why_no_failures(result: Result) -> str | None:
    """Say why a search may have found nothing, if the rows or groups are too few."""
    if why_no_regions(result) is None:
        return None
    units = "rows" if result.groups is None else "rows or groups"
    return f"The {units} are too few to confirm a pattern in the errors."


def _brier(result: Result, rows: Array) -> tuple[Array, Array] | None:
    """Give each row's Brier loss, and the one that the model's own probabilities expect."""
    if not result.task.has_classes or result.run.scale != "probability":
        return None
    chances = np.asarray(result.predictions)[rows]
    truth = result.true_classes[rows, None] == np.arange(chances.shape[1])
    return np.square(chances - truth).mean(axis=1), (chances * (1 - chances)).mean(axis=1)


def _describe(result: Result, loss: Array, found: Slice, lesson: Lesson | None) -> Failure:
    design = result.design.take(result.scored)
    held = found.confirming
    inside = found.inside[held]
    ratio, low, high = size_ratio(loss[held], inside, ~inside, design.take(held))
    own = result.baseline_loss[result.scored][held]
    a, b = (float(np.average(own[s], weights=design.weights[held][s])) for s in (inside, ~inside))
    if result.baseline_loss[result.scored].min() < 0:  # A ratio needs a true zero.
        ratio = low = high = np.nan
    kind, bias = _kind(result, result.scored[held[inside]], result.scored[held[~inside]])
    misleading = _misleading(result, result.scored[found.inside])
    return Failure(found, ratio, (low, high), a, b, kind, bias, misleading, lesson)


def _kind(result: Result, rows: Array, others: Array) -> tuple[str | None, float]:
    """Give the kind of failure in these rows, and the mean prediction less the truth."""
    design = result.design.take(rows)
    errors = signed_errors(result)
    bias = np.nan
    if errors is not None:
        bias, low, high = (float(one[0]) for one in mean_interval(errors[rows, None], design))
        squares = np.average(np.square(errors[rows]), weights=design.weights)
        if low * high > 0 and bias**2 >= BIAS_SHARE * squares:
            return "biased", bias
    if (brier := _brier(result, rows)) is not None:
        actual, expected = np.average(brier, axis=1, weights=design.weights)
        return "boundary" if actual < _EXPECTED * expected else "overconfident", bias
    if result.task.has_classes and result.run.scale == "margin":
        lead = np.diff(np.sort(np.asarray(result.predictions), axis=1)[:, -2:])[:, 0]
        return "boundary" if lead[rows].mean() < 0.7 * lead[others].mean() else "noisy", bias
    return None if np.isnan(bias) else "noisy", bias


def _misleading(result: Result, rows: Array) -> tuple[Hashable, ...]:
    """Name the features whose other values would surely lower the loss in these rows."""
    design = result.design.take(rows)
    if design.n_units() < 3:
        return ()
    harm, p_values = mean_test(-result.values[rows], design, 1.0)
    loss = np.average(result.baseline_loss[rows], weights=design.weights)
    is_clear = (p_values < 0.05 / len(harm)) & (harm > 0.02 * abs(loss))
    return tuple(result.names[[f for f in np.argsort(-harm) if is_clear[f]][:3]])


def is_notable(result: Result, failure: Failure) -> bool:
    """Say whether a failure is worth a reader's time. `Explanation.errors` lists the others too."""
    if failure.kind in ("biased", "overconfident") or failure.is_learnable:
        return True
    return failure.kind != "boundary" and not measure_of(result.run).ratio(failure.ratio) < _NOTABLE


def headline(result: Result, failure: Failure) -> str:
    return ". ".join(sentences(result, failure))


def sentences(result: Result, failure: Failure) -> list[str]:
    """Say where the error is larger, how large it is, and then what more is known."""
    measure = measure_of(result.run)
    ratio = measure.ratio(failure.ratio)
    how = f"{format_ratio(ratio)} as large" if 1.05 <= ratio < np.inf else "larger"
    parts = [
        f"The {measure.name} is {how} where {failure.slice.rule.in_short}",
        f"It is {measure.text(failure.loss_inside)} there and {measure.text(failure.loss_outside)} "
        f"elsewhere, in {pushes.CHECKING_ROWS}{pushes.with_class_weights(result.run)}",
    ]
    if failure.kind == "biased":
        name = prediction_scale(result).name()
        size = prediction_scale(result).amount(failure.bias)
        side = "high" if failure.bias > 0 else "low"
        parts.append(f"There, {name} is too {side} by {size} on average")
    elif failure.kind == "overconfident":
        parts.append("There, the model is surer than it should be")
    elif failure.kind == "boundary" and result.run.scale == "margin":
        parts.append("These rows lie nearer to the decision boundary")
    elif failure.kind == "boundary":
        parts.append("The model's own chances allow for that much error")
    if failure.misleading:
        verb = "misleads" if len(failure.misleading) == 1 else "mislead"
        parts.append(f"{joined(failure.misleading)} {verb} it there")
    return parts


def advice(result: Result, failure: Failure) -> str:
    if failure.lesson is None:
        return ""
    left = measure_of(result.run).text(failure.loss_inside * failure.lesson.left)
    lowers = f"lowers the error there to about {left}"
    if names := [result.rule_names[j] for j in failure.lesson.columns]:
        return f"More work can help: a second model {lowers}, mainly from {joined(names)}"
    if failure.lesson.left < 1:
        return f"Rescaling the predictions {lowers}, and the rest is unexplained"
    return "A second model does not clearly help there, so the error is unexplained"


def growth(result: Result) -> list[str]:
    """Say so if the loss of a regression rises from each third of its predictions to the next."""
    rows = result.weighted_rows
    if result.residuals is None or result.task.categorical or why_no_regions(result):
        return []
    predictions = result.followed_prediction
    thirds = np.array_split(rows[np.argsort(predictions[rows], kind="stable")], 3)
    low, middle, high = (mean_loss(result, third) for third in thirds)
    is_rising = rounding_of(result) < low < middle < high and high >= LEAST_RATIO * low
    is_spread = all(np.diff([np.median(predictions[third]) for third in thirds]) > 0)
    is_sure = is_higher(result.baseline_loss, thirds[2], thirds[0], result.design, 0.01)
    if not (is_rising and is_spread and is_sure):
        return []
    measure = measure_of(result.run)
    return [
        f"Errors grow with the prediction. The {measure.name} is {measure.text(high)} for the "
        f"highest third of the predictions, and {measure.text(low)} for the lowest."
    ]


def error_table(result: Result) -> pd.DataFrame:
    lines = []
    for failure in find_failures(result):
        low, high = failure.interval
        sentence = ". ".join(filter(None, [headline(result, failure), advice(result, failure)]))
        more = {"ci_low": low, "ci_high": high, "sentence": sentence}
        more["learnable"] = failure.is_learnable
        lines.append(vars(failure) | failure.slice.table_columns() | more)
    return pd.DataFrame(lines + find_periods(result), columns=_COLUMNS).astype(
        {"learnable": "boolean"}
    )
