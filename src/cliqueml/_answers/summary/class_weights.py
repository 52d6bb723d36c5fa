"""Settle the weight of each class in the summaries: the caller's own, or one that we measure.

The weights are those under which the model's mean probabilities match the classes' shares. For two
classes, with `p` the probability of the second, its rows weigh this many times as much as the
others:

w = (sum of p over the rows of the first class) / (sum of 1 − p over the rows of the second)

With more classes, the weighted shares are the stationary vector of the confusion matrix of the
probabilities. A model without probabilities is measured by the labels that it chooses.

The shift is clear if some class's `w` against the rest is over 1.5, by 3.5 standard errors. That
class may hold at most 60% of the rows, or 35% if there are only labels, since a model that is
merely too sure of itself favours a common class.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._messages import listing, show
from cliqueml._models.held_out import HeldOut
from cliqueml._question.question import output_column
from cliqueml._question.tasks import Target
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

_NAMED_CLASSES = 10
#: A class is favoured if its odds are this many times too high, by this many standard errors.
_SHIFTED_ODDS = 1.5
_STANDARD_ERRORS = 3.5
#: A model that is merely too sure of itself favours a common class, and so does any choice of
#: the likeliest label. So only a class with up to this share counts, by the scale of the outputs.
_MOST_SHARE = {"probability": 0.6, "margin": 0.35, "label": 0.35}


def is_explicit(given: Any) -> bool:
    return isinstance(given, Mapping) or given == "balanced"


def check_class_weight(given: Any, classes: Array | None, labelled: bool = True) -> None:
    """Refuse weights that the caller gave, if the rows cannot take them."""
    if is_explicit(given) and (classes is None or not labelled):
        fix = "Remove it for this task." if classes is None else "Pass y, or remove it."
        raise ValueError(f"class_weight needs one true class for each row. {fix}")
    if isinstance(given, Mapping) and classes is not None:
        _factors(given, classes)


def _factors(given: Mapping[Any, float], classes: Array) -> tuple[float, ...]:
    """A label's text will do, which is all that a flag can give. Other classes weigh 1."""
    labels = classes.tolist()
    factors = np.ones(len(labels))
    for label, weight in given.items():
        try:
            factors[output_column(str(label) if label is None else label, labels, True)] = weight
        except ValueError:
            raise ValueError(
                f"class_weight names {show(label)}, which is not a class. Choose from "
                f"{listing(labels, _NAMED_CLASSES)}."
            ) from None
    if not factors.any():
        raise ValueError("class_weight is zero for every class. Give one a positive weight.")
    return tuple(factors)


def given_weights(
    given: Any, target: Target | None, weights: Array | None, counts: Array | None = None
) -> dict[Any, float] | None:
    """Give the class weights that the caller asked for. `counts` are those of a whole stream."""
    if not is_explicit(given) or target is None or target.classes is None:
        return None
    if isinstance(given, Mapping):
        return _by_label(target.classes, np.array(_factors(given, target.classes)))
    if counts is None:
        counts = np.bincount(target.values, weights, target.n_outputs)
    even = counts[counts > 0].mean()
    return _by_label(target.classes, even / np.where(counts > 0, counts, even))


def _by_label(classes: Array, weights: Array) -> dict[Any, float] | None:
    if np.allclose(weights, weights[0], rtol=1e-9, atol=0):
        return None
    return dict(zip(classes.tolist(), weights.tolist(), strict=True))


def row_weights(held_out: HeldOut, by_class: dict[Any, float] | None = None) -> Array:
    """Give each row's weight in the summaries: its own, times that of its class."""
    own = held_out.data.weights
    weights = np.ones(held_out.table.n_rows) if own is None else own
    if not by_class or held_out.target is None:
        return weights
    return np.asarray(np.array(list(by_class.values()))[held_out.target.values] * weights)


def reweighted(answers: Answers, before: Array, after: Array) -> Answers:
    """Sum the curves by other class weights. Only the rows outside the commonest class are swept again."""
    held_out = answers.held_out
    if answers.curves is None or held_out.target is None:
        return answers
    classes = held_out.target.values
    is_commonest = classes == np.bincount(classes, before > 0).argmax()
    factor = after[is_commonest].sum() / before[is_commonest].sum()
    folds = []
    prepared = []
    for fold, model in zip(held_out.folds, answers.sweeper.prepared, strict=True):
        if len(rows := fold.test_rows[~is_commonest[fold.test_rows]]):
            folds.append(replace(fold, test_rows=rows))
            prepared.append(model)
    sweeper = replace(answers.sweeper, prepared=prepared)
    others = replace(held_out, folds=folds)
    again = sweeper.sweep(others, weights=after - factor * before, checked=sweeper.engine)
    return replace(answers, curves=factor * answers.curves + again.curves)


def measured_weights(answers: Answers, groups: Array | None) -> dict[Any, float] | None:
    """Give the class weights under which the model is right on average, if it clearly favours a class.

    A model that was weighted or resampled inflates a class's probability. For two classes, the weight
    of the second is ``sum(p over rows of the first) / sum(1 - p over its own rows)``. In general, the
    classes' weighted shares are the stationary vector of the confusion matrix of the probabilities.
    """
    target = answers.held_out.target
    rows = answers.scored
    weights = row_weights(answers.held_out)[rows]
    if target is None or target.classes is None or not weights.any():
        return None
    truth = target.take(rows).truth()
    outputs = answers.prediction[rows]
    scale = answers.sweeper.question.scale
    chances = outputs if scale == "probability" else np.eye(truth.shape[1])[outputs.argmax(axis=1)]
    weights = weights / weights.mean()
    counts = weights @ truth
    if np.count_nonzero(counts) < 2:
        return None
    is_favoured = _is_inflated(truth, chances, weights, None if groups is None else groups[rows])
    if not (is_favoured & (counts > 0) & (counts <= _MOST_SHARE[scale] * counts.sum())).any():
        return None
    seen = counts > 0
    # Half a row of confusion for each class keeps the weights finite where there is no other.
    flows = ((truth.T * weights) @ chances)[np.ix_(seen, seen)] + 0.5 / (seen.sum() - 1)
    balance = flows.T - np.diag(flows.sum(axis=1))  # What flows into a class equals what flows out.
    balance[-1] = (
        counts[seen] / counts.sum()
    )  # That leaves one equation free: the mean weight is 1.
    found = np.ones(len(counts))
    found[seen] = np.linalg.solve(balance, np.eye(len(balance))[-1])
    return _by_label(target.classes, found)


def _is_inflated(truth: Array, chances: Array, weights: Array, groups: Array | None) -> Array:
    """Mark the classes that clearly get more probability from other rows than their own rows lose."""
    gained = weights @ (chances * (1 - truth))
    lost = weights @ ((1 - chances) * truth)
    terms = weights[:, None] * (chances - truth)
    if groups is not None:
        terms = pd.DataFrame(terms).groupby(groups).sum().to_numpy()
    # The variance is the larger of what the model expects, and what the rows show.
    expected = np.square(weights) @ (chances * (1 - chances))
    variance = np.maximum(expected, np.square(terms).sum(axis=0))
    is_sure = gained - lost > _STANDARD_ERRORS * np.sqrt(variance)
    return np.asarray(is_sure & (gained > _SHIFTED_ODDS * lost))
