"""Cautions about results that could mislead. Each check gives one note or none."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse.csgraph

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._messages import Mismatch, Unsupported, listing, show
from cliqueml._method.grids import Grid
from cliqueml._method.tasks import Target, Task
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._typing import Array, Score

#: Below this many rows, a poor score or a high correlation is no surprise.
_FEWEST_ROWS = 30
_NEAR_COPY = 0.97
_FEWEST_TREES = 10


def engine_mismatch(engine: str, reason: Unsupported | None) -> str | None:
    if not isinstance(reason, Mismatch):
        return None
    return f"The slower {engine} engine ran, because {reason}. The values are still right."


def unscored_rows(fold: Array) -> str | None:
    n = int((fold < 0).sum())
    if not n:
        return None
    return f"{n:,} of {len(fold):,} rows were never held out, so they have no values (NaN)."


def absent_classes(folds: Sequence[Fold], target: Target | None) -> str | None:
    if target is None or target.classes is None:
        return None
    absent: set[int] = set()
    for fold in folds:
        if fold.train_rows is not None:
            absent.update(
                np.setdiff1d(target.values[fold.test_rows], target.values[fold.train_rows])
            )
    if not absent:
        return None
    return (
        f"Class {listing(target.classes[sorted(absent)])} is absent from a fold's training rows, "
        "so that model gives it probability 0 and its rows' values say little. Merge or drop "
        "rare classes."
    )


def few_trees(folds: Sequence[Fold]) -> str | None:
    counts = [f.predictor.votes.sum(axis=0) for f in folds if f.predictor.votes is not None]
    n = int((np.sum(counts, axis=0) < _FEWEST_TREES).sum()) if counts else 0
    if not n:
        return None
    return (
        f"{n:,} rows are out of bag for fewer than {_FEWEST_TREES} trees, so their values are "
        "noisy. Use more trees."
    )


def guessed_classes(held_out: HeldOut) -> str | None:
    """Speak up when whole numbers that could be a quantity were read as classes."""
    classes = held_out.predictor.classes
    if not held_out.settings["task_inferred"] or classes is None or classes.dtype.kind not in "iuf":
        return None
    if len(classes) <= 2 or classes.tolist() == list(range(len(classes))):
        return None
    return (
        f"The target's {len(classes)} whole numbers were taken as classes (classification). "
        "If they are a quantity, set task to 'regression'."
    )


def no_skill(score: Score | None, task: Task, n_rows: int) -> str | None:
    if score is None or n_rows < _FEWEST_ROWS or score["skill"] > 0.02:
        return None
    return (
        f"The model is no better than a baseline that always predicts {task.constant_guess} (skill "
        f"{score['skill']:.2f}, where 0 is the baseline and 1 is perfect). Its values, zeros "
        "included, say little about the data."
    )


def duplicate_rows(held_out: HeldOut) -> str | None:
    """Look for rows whose exact copy, target and all, trained their model."""
    table = held_out.table
    first = [fold for fold in held_out.folds if fold.repeat == 0]
    if first[0].train_rows is None or held_out.target is None or len(table.names) > 5000:
        return None
    n = table.n_rows
    ids = np.unique(held_out.target.values, axis=0, return_inverse=True)[1].ravel()
    chance = float(np.square(np.bincount(ids) / n).sum())  # That two rows agree by luck.
    for j in range(len(table.names)):
        if ids.max() + 1 > 0.975 * n:
            return None
        codes = table.column(j).codes()
        chance *= float(np.square(np.bincount(codes) / n).sum())
        ids = np.unique(ids * (codes.max() + 1) + codes, return_inverse=True)[1]
    leaked = np.zeros(n, dtype=bool)
    for fold in first:
        assert fold.train_rows is not None
        own = fold.predictor.votes is not None  # Out of bag, a row is among its own train rows.
        leaked[fold.test_rows] |= (
            np.bincount(ids[fold.train_rows], minlength=n)[ids[fold.test_rows]] > own
        )
    if leaked.mean() < max(0.05, 10 * n * chance):
        return None
    return (
        f"{leaked.sum():,} of {n:,} rows have an exact duplicate among their model's training "
        "rows, which makes even noise look important. Drop the copies, or pass groups to keep "
        "them in one fold."
    )


def collinear_features(table: Table, grids: Sequence[Grid], size: Array) -> str | None:
    """Look for near-copies of the leading features, on a sample of rows."""
    if table.n_rows < _FEWEST_ROWS:
        return None
    leading = [f for f in np.argsort(-size)[:30] if size[f] > 0.02 * size.max()]
    alone = [grids[f].feature.columns[0] for f in leading if len(grids[f].feature.columns) == 1]
    # Columns that the caller has grouped are dealt with.
    grouped = {j for grid in grids if len(grid.feature.columns) > 1 for j in grid.feature.columns}
    sample = table.take(evenly_spaced(table.n_rows, 300))
    others = [j for j in range(min(len(table.names), 5000)) if j not in grouped]
    columns = {j: sample.column(j) for j in dict.fromkeys(alone + others) if j not in grouped}
    numeric = [j for j, column in columns.items() if column.kind != "level"]
    n_leading = len(set(numeric) & set(alone))
    if not n_leading or len(numeric) < 2:
        return None
    x = np.array([columns[j].floats() for j in numeric])
    known = np.isfinite(x)
    x[~known] = 0
    x = (x - (x.sum(axis=1) / np.maximum(known.sum(axis=1), 1))[:, None]) * known
    x /= np.maximum(np.abs(x).max(axis=1), 1e-300)[:, None]
    spread = np.square(x).sum(axis=1)
    x /= np.where(spread > 3, np.sqrt(spread), np.inf)[:, None]  # Else a few rows would decide.
    a, b = np.nonzero(np.abs(x[:n_leading] @ x.T) >= _NEAR_COPY)
    if (a == b).all():
        return None
    links = scipy.sparse.coo_matrix((np.ones(len(a)), (a, b)), shape=(len(x), len(x)))
    labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    sets = [
        listing([table.names[numeric[i]] for i in np.flatnonzero(labels == label)], 4)
        for label in np.flatnonzero(np.bincount(labels) > 1)
    ]
    named = "; ".join(sets[:2]) + (f"; and {len(sets) - 2} more sets" if len(sets) > 2 else "")
    return (
        f"Nearly collinear features (correlation over {_NEAR_COPY}) split their importance: "
        f"{named}. Pass each set as a group in features."
    )


def extreme_grid_values(
    grids: Sequence[Grid], size: Array, shrinkage: Callable[[list[int]], Array]
) -> str | None:
    """Look for features whose importance rests on one far-out grid value.

    `shrinkage` measures, for some features, their size without the extremes over their size.
    """
    suspects = []
    for f in np.argsort(-size)[:30]:
        (keys, *more) = grids[f].keys
        if size[f] > 0.05 * size.max() and keys.kind != "level" and not more:
            x = keys.floats()
            x = x[np.isfinite(x)]
            if len(x) >= 10 and max(x[1] - x[0], x[-1] - x[-2]) > x[-2] - x[1]:
                suspects.append(int(f))
    if not suspects:
        return None
    inflated = [
        grids[f].feature.name for f, r in zip(suspects, shrinkage(suspects), strict=True) if r < 0.6
    ]
    if not inflated:
        return None
    return (
        f"One extreme value in the grid inflates the importance of {listing(inflated)}. "
        f"Use grid={show('midpoint')} or {show('all')}."
    )
