"""Settle the weight of each class in the summaries, and say so in a note."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._data.target import class_positions
from cliqueml._messages import listing, show
from cliqueml._method.effects import output_column
from cliqueml._method.tasks import Target
from cliqueml._models.class_weights import UNWEIGHTED, Weighting, own_weighting
from cliqueml._models.held_out import HeldOut
from cliqueml._note import Note, Term, fill, option
from cliqueml._typing import Array

_NAMED_CLASSES = 10
_NO_WEIGHTS = Term("class_weight=None", "--class-weight none", "class_weight")
#: A rare class's probability is shifted if its odds are this many times too high, this surely.
_SHIFTED_ODDS = 1.5
_STANDARD_ERRORS = 4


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


def weighting_for(given: Any, held_out: HeldOut) -> Weighting:
    """Give the factors in the order of the run's classes. A `Weighting` is the model's, read earlier."""
    classes = held_out.predictor.classes
    if given is None or classes is None or held_out.target is None:
        return UNWEIGHTED
    if isinstance(given, Mapping):
        return Weighting(_factors(given, classes))
    if given == "balanced":
        return Weighting(balance=1, uses_sample_weight=True)
    seen = [np.asarray(fold.predictor.own_classes) for fold in held_out.folds]
    most = max(seen, key=len)  # A fold may have missed a class.
    folds = zip(held_out.folds, seen, strict=True)
    models = [fold.predictor.model for fold, own in folds if np.array_equal(own, most)]
    weighting = given if isinstance(given, Weighting) else own_weighting(models)
    if len(weighting.factors) != len(most):
        return replace(weighting, factors=())
    factors = np.ones(len(classes))
    factors[class_positions(most, classes)] = weighting.factors
    return replace(weighting, factors=tuple(factors))


def class_weights(
    given: Any, held_out: HeldOut, sample_weight: Array | None, counts: Array | None = None
) -> dict[Any, float] | None:
    """Give each class's weight, unless all are alike. `counts` are those of a whole stream."""
    weighting = weighting_for(given, held_out)
    target = held_out.target
    if weighting == UNWEIGHTED or target is None or target.classes is None:
        return None
    if counts is None:
        by_row = sample_weight if weighting.uses_sample_weight else None
        counts = np.bincount(target.values, by_row, target.n_outputs)
    even = counts[counts > 0].mean()
    balanced = even / np.where(counts > 0, counts, even)
    weights = np.array(weighting.factors or 1.0) * balanced**weighting.balance
    if np.allclose(weights, weights[0], rtol=1e-9, atol=0):
        return None
    return dict(zip(target.classes.tolist(), weights.tolist(), strict=True))


def weighted_classes(weights: Mapping[Any, float], given: Any) -> Note:
    named = [f"{weight:.3g} for {show(label)}" for label, weight in weights.items()]
    text = ", ".join(named[:_NAMED_CLASSES]) + ", ..." * (len(named) > _NAMED_CLASSES)
    finding = f"summaries, tests and score use class weights: {text}. Each row's values do not."
    if is_explicit(given):
        return Note("weighted_classes", f"The {finding}")
    advice = fill("To count all rows alike, pass {}.", _NO_WEIGHTS)
    return Note("weighted_classes", f"As the model's training did, the {finding}", advice)


def shifted_probabilities(target: Target, chances: Array, weights: Array) -> Note | None:
    """Speak up when a rare class gets far more probability than its share, as after resampling."""
    if target.classes is None or not weights.any():
        return None
    parts = weights / weights.sum()
    shares = np.bincount(target.values, parts, target.n_outputs)
    means = parts @ chances
    # The variance is the larger of what the model expects, and what the rows show.
    expected = np.square(parts) @ (chances * (1 - chances))
    observed = np.square(parts) @ np.square(chances - target.truth())
    is_sure = means - shares > _STANDARD_ERRORS * np.sqrt(np.maximum(expected, observed))
    is_large = means * (1 - shares) > _SHIFTED_ODDS * shares * (1 - means)
    is_rare = (shares > 0) & (shares < 1 / np.count_nonzero(shares))
    shifted = np.flatnonzero(is_sure & is_large & is_rare)
    if not len(shifted):
        return None
    k = shifted[(means - shares)[shifted].argmax()]
    finding = (
        f"The model gives class {show(target.classes[k])} a mean probability of {means[k]:.1%}, "
        f"but its share of these rows is {shares[k]:.1%}. Strong features can then rank last."
    )
    advice = (
        "If it was trained on resampled or weighted rows, pass {}, or the factor by which each "
        "class was scaled."
    )
    return Note("shifted_probabilities", finding, fill(advice, option("class_weight", "balanced")))
