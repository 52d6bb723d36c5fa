"""Whether a second model, fitted on the residuals of other rows, lowers the loss in a slice.

The second model, behind `learnable`, is a straight line in the prediction, and then a small forest
of extremely randomised trees on what the line leaves. It is cross-fitted in up to five parts, which
keep groups and the run's folds together, on at most 4,000 rows with their weights. The trees get
the rules' columns, the three leading features, and three columns for each slice that are screened
within each fit. They must beat both the model and the line by 5% of the slice's loss, in one-sided
tests at 5%. The named columns are those whose shuffling costs the most.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cliqueml._stats.means import Design
from cliqueml._stats.significance import mean_test
from cliqueml._typing import Array

_ALPHA = 0.05
#: A gain must be this share of the slice's loss.
_LEAST_GAIN = 0.05
#: The columns that each slice adds to the second model's, and the bins that screen a column.
_SCREENED = 3
_BINS = 8


@dataclass(frozen=True)
class Lesson:
    """The share of a slice's loss that is `left`, and the `columns` that took the rest.

    Without columns, `left` is what a mere rescaling leaves, or 1 if that does not clearly help.
    """

    left: float
    columns: tuple[int, ...] = ()


def lessons(
    ranks: Array,
    known: list[int],
    predictions: Array,
    truth: Array,
    loss: Callable[[Array], Array],
    design: Design,
    parts: Array,
    slices: list[Array],
) -> list[Lesson | None]:
    """Correct each of the `parts` from the others, first by a line in the prediction, then by trees.

    `ranks` are ``(rows, columns)`` in (0, 1), and the `known` columns need no screening. `loss` maps
    predictions ``(rows, outputs)`` to ``(rows,)``. The trees never see the prediction, from which
    they would learn each fold's quirks.
    """
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    rescaled = predictions.copy()
    corrected = predictions.copy()
    shuffles: dict[int, Array] = {}  # For each column: how the correction moves without it.
    for part in np.unique(parts):
        train = parts != part
        weights = design.weights[train]
        line = LinearRegression().fit(predictions[train], truth[train], weights)
        residuals = truth - line.predict(predictions)
        unit = residuals.std() or 1.0  # A tree stops at a fixed small variance.
        rescaled[~train] = line.predict(predictions[~train])
        screened = [_screen(ranks, residuals, design, train & inside) for inside in slices]
        used = np.unique(np.concatenate([known, *screened]))
        trees = ExtraTreesRegressor(25, min_samples_leaf=max(8, len(parts) // 300), random_state=0)
        trees.fit(ranks[train][:, used], np.squeeze(residuals[train] / unit), weights)
        copies = np.tile(ranks[~train][:, used], (len(used) + 1, 1, 1))
        for k, j in enumerate(used):
            copies[k, :, k] = rng.choice(ranks[:, j], copies.shape[1])
        *moved, own = unit * trees.predict(np.concatenate(copies)).reshape(*copies.shape[:2], -1)
        corrected[~train] = rescaled[~train] + own
        for j, other in zip(used, moved, strict=True):
            shuffles.setdefault(int(j), np.zeros_like(truth))[~train] = other - own
    losses = np.column_stack([loss(predictions), loss(rescaled), loss(corrected)])
    uses = {j: loss(corrected + move) - losses[:, 2] for j, move in shuffles.items()}
    return [
        _judge(losses, uses, design, inside) if len(np.unique(parts[inside])) > 1 else None
        for inside in slices
    ]


def _screen(ranks: Array, residuals: Array, design: Design, rows: Array) -> Array:
    """Give the columns whose bins differ most in these rows' largest residual."""
    if not rows.any():
        return np.zeros(0, dtype=int)
    weights = design.weights[rows]
    largest = residuals[rows, np.square(residuals[rows]).sum(axis=0).argmax()]
    terms = weights * (largest - np.average(largest, weights=weights))
    scores = []
    for bins in (ranks[rows].T * _BINS).astype(int):
        squares = np.bincount(bins, terms**2)
        scores.append((np.bincount(bins, terms)[squares > 0] ** 2 / squares[squares > 0] - 1).sum())
    return np.argsort(scores, kind="stable")[-_SCREENED:]


def _judge(losses: Array, uses: dict[int, Array], design: Design, inside: Array) -> Lesson | None:
    """`losses` are ``(rows, 3)``: the model's, rescaled, and corrected. The last must beat both."""
    design = design.take(inside)
    if design.n_units() < 3:
        return None
    own, rescaled, corrected = losses[inside].T
    gains = np.column_stack([own - corrected, rescaled - corrected, own - rescaled])
    gain, p_values = mean_test(gains, design, 1.0)
    loss = np.average(own, weights=design.weights)
    is_clear = (p_values < _ALPHA) & (gain > _LEAST_GAIN * loss)
    if not is_clear[:2].all():
        return Lesson(1 - gain[2] / loss if is_clear[2] else 1.0)
    use = {j: design.weights @ rise[inside] for j, rise in uses.items()}
    first, *more = sorted(use, key=lambda j: -use[j])[:3]
    return Lesson(1 - gain[0] / loss, (first, *(j for j in more if use[j] > use[first] / 4)))
