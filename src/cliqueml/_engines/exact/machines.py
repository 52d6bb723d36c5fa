"""Support vector machines. A classifier has a score for each pair of classes, positive for the first."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from cliqueml._engines.exact.formula import Head, dense, highest
from cliqueml._question import links
from cliqueml._typing import Array

#: LIBSVM's constants for probabilities.
_LEAST_SHARE = 1e-7
_STOP = 0.005
_MOST_ROUNDS = 100


def read_machine(model: Any) -> tuple[Array, Array, Head]:
    """Give the weights ``(support vectors, scores)``, the intercepts and the head."""
    if not hasattr(model, "classes_"):
        return dense(model.dual_coef_).T, model.intercept_, Head()
    n_classes = len(model.classes_)
    pairs = np.array(list(combinations(range(n_classes), 2)))
    packed = dense(model._dual_coef_)
    owner = np.repeat(np.arange(n_classes), model.n_support_)
    dual = np.column_stack(
        [packed[j - 1] * (owner == i) + packed[i] * (owner == j) for i, j in pairs]
    )
    output = None
    if hasattr(model, "predict_proba"):
        output = links.Link(partial(_probabilities, pairs, model._probA, model._probB))
    if n_classes == 2:
        head = Head(output, links.Link(np.negative), partial(_rank, pairs, False))
    else:
        rank = partial(_rank, pairs, model.break_ties)
        head = Head(output, links.Link(partial(_margins, pairs)), rank, jumps=True)
    return dual, model._intercept_, head


def _sides(pairs: Array) -> tuple[Array, Array]:
    """Mark the first and the second class of each pair, each as ``(pairs, classes)``."""
    first, second = np.eye(pairs.max() + 1)[pairs.T]
    return first, second


def _votes(pairs: Array, raw: Array) -> Array:
    first, second = _sides(pairs)
    return np.asarray((raw > 0) @ (first - second) + second.sum(axis=0))


def _margins(pairs: Array, raw: Array) -> Array:
    """Each class has its votes, and less than a third of a vote for its summed scores."""
    first, second = _sides(pairs)
    total = raw @ (first - second)
    return np.asarray(_votes(pairs, raw) + total / (3 * (np.abs(total) + 1)))


def _rank(pairs: Array, by_margins: bool, raw: Array, tolerance: float) -> tuple[Array, Array]:
    unsure = np.abs(raw).min(axis=1) <= tolerance
    if not by_margins:
        return _votes(pairs, raw), unsure
    margins = _margins(pairs, raw)
    return margins, unsure | highest(margins, len(pairs) * tolerance)[1]


def _probabilities(pairs: Array, slope: Array, shift: Array, raw: Array) -> Array:
    """Couple Platt's pairwise probabilities by LIBSVM's iteration, which stops well short of exact."""
    n_classes = int(pairs.max()) + 1
    wins = np.clip(special.expit(-(raw * slope + shift)), _LEAST_SHARE, 1 - _LEAST_SHARE).T
    form = np.zeros((n_classes, n_classes, len(raw)))
    for (i, j), win in zip(pairs, wins, strict=True):
        form[i, i] += (1 - win) ** 2
        form[j, j] += win**2
        form[i, j] = form[j, i] = -win * (1 - win)
    shares = np.full((n_classes, len(raw)), 1 / n_classes)
    for _ in range(max(_MOST_ROUNDS, n_classes)):
        pull = np.einsum("ijn,jn->in", form, shares)
        level = (shares * pull).sum(axis=0)
        is_open = np.abs(pull - level).max(axis=0) >= _STOP / n_classes
        if not is_open.any():
            break
        for t in range(n_classes):
            step = is_open * (level - pull[t]) / form[t, t]
            shares[t] += step
            level = (level + step * (step * form[t, t] + 2 * pull[t])) / (1 + step) ** 2
            pull = (pull + step * form[t]) / (1 + step)
            shares /= 1 + step
    return np.ascontiguousarray(shares.T)
