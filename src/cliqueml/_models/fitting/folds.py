"""Cross-validation splits: which rows train each model, and which rows it explains."""

import copy
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn import model_selection

from cliqueml._data.table import Table
from cliqueml._messages import check_integer, listing, show
from cliqueml._note import option
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Target
from cliqueml._stats.copies import find_copies
from cliqueml._stats.timelines import Timeline, timelines
from cliqueml._typing import Array

Split: TypeAlias = tuple[Array, Array]

#: The chance that an independent target is taken to persist along a date.
_LEVEL = 0.01


def dependent_rows(table: Table, target: Target) -> tuple[Array | None, Timeline | None]:
    """Find what folds must keep together: the rows' copies, and dates along which the target persists.

    A survival time is left out of the second, since later entrants are always followed for less long.
    """
    copies = None if target.task is ANOMALY else find_copies(table, target.values)
    if target.task in (ANOMALY, SURVIVAL):
        return copies, None
    first = np.arange(table.n_rows) if copies is None else np.unique(copies, return_index=True)[1]
    for timeline in timelines(table):
        if timeline.take(first).persists(target.take(first).truth(), _LEVEL):
            return copies, timeline if copies is None else timeline.take(first[copies])
    return copies, None


def folds_by_time(
    n_folds: int, timeline: Timeline, target: Target, seeds: list[int]
) -> list[list[Split]]:
    """Make each fold one stretch of time. Each further repeat moves the cuts.

    If that would keep a whole class out of some model's training rows, short stretches are dealt
    to the folds instead.
    """
    repeats = []
    for r, seed in enumerate(seeds):
        folds = timeline.stretches(n_folds, np.random.default_rng(seed).random() if r else 0)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]
        lacks_class = target.classes is not None and any(
            len(np.unique(target.values[train])) < target.n_outputs for train, _ in splits
        )
        if lacks_class or folds.max() + 1 < n_folds:
            short = timeline.stretches()
            splits = _shuffled_folds(min(n_folds, short.max() + 1), target, short, seed)
        repeats.append(splits)
    return repeats


def make_splits(
    cv: Any, table: Table, target: Target, y: Array, groups: Array | None, seeds: list[int]
) -> list[list[Split]]:
    """Give the splits of each repeat. There is one repeat per seed."""
    if isinstance(cv, Integral):
        repeats = [_shuffled_folds(cv, target, groups, seed) for seed in seeds]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        repeats = [
            list(_seeded(cv, seed, again=r > 0).split(table.native, y, groups))
            for r, seed in enumerate(seeds)
        ]
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        repeats = [list(cv)] * len(seeds)
    else:
        error = ValueError if isinstance(cv, str) else TypeError
        raise error(
            "cv must be a number of folds, a scikit-learn splitter, a list of (train, test) "
            f"pairs, or 'oob'; got {show(cv)}."
        )
    return [check_splits(splits, table.n_rows, "cv") for splits in repeats]


def _shuffled_folds(cv: Any, target: Target, groups: Array | None, seed: int) -> list[Split]:
    n_folds = check_integer("cv", cv, 2)
    n = len(target.values)
    units, what = (n, "rows") if groups is None else (len(np.unique(groups)), "groups")
    if units < n_folds:
        raise ValueError(
            f"{option('cv', n_folds)} needs at least {n_folds} {what}, but there are {units}. "
            "Use fewer folds or more data."
        )
    strata = target.strata()
    stratify = strata is not None and np.bincount(strata).max() >= n_folds
    if groups is None:
        kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    else:
        kind = model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # A note covers this.
        splits = kind(n_folds, shuffle=True, random_state=seed).split(np.empty(n), strata, groups)
        return [split for split in splits if len(split[1])]


def _seeded(splitter: Any, seed: int, again: bool) -> Any:
    """Seed a random splitter that has no seed, and give later repeats new seeds."""
    splitter = copy.deepcopy(splitter)
    random = hasattr(splitter, "random_state") and getattr(splitter, "shuffle", True)
    if random and (again or splitter.random_state is None):
        splitter.random_state = seed
    return splitter


def check_splits(splits: Iterable[Any], n_rows: int | None, argument: str) -> list[Split]:
    """Check (train, test) pairs. No model may train on a row that it explains."""
    checked = []
    for k, pair in enumerate(splits):
        where = f"Split {k} of {argument}"
        try:
            train, test = pair
        except (TypeError, ValueError):
            raise TypeError(f"{where} must be a (train, test) pair; got {show(pair)}.") from None
        train = _positions(train, n_rows, where)
        test = _positions(test, n_rows, where)
        is_tested = np.zeros(max(train.max(), test.max()) + 1, dtype=bool)
        is_tested[test] = True
        both = np.unique(train[is_tested[train]])
        if len(both):
            raise ValueError(
                f"{where} has train and test rows that overlap ({len(both):,} rows: "
                f"{listing(both)}). A model must not explain rows that it trained on."
            )
        checked.append((train, np.flatnonzero(is_tested)))
    if not checked:
        raise ValueError(f"{argument} gave no splits. If it is a generator, it may be used up.")
    return checked


def _positions(rows: Any, n_rows: int | None, where: str) -> Array:
    positions = np.asarray(rows)
    if positions.dtype == bool and positions.ndim == 1 and n_rows in (None, len(positions)):
        positions = np.flatnonzero(positions)
    if positions.ndim != 1 or not len(positions) or positions.dtype.kind not in "iu":
        raise ValueError(f"{where} needs train and test row positions; got {show(rows)}.")
    if positions.min() < 0 or (n_rows is not None and positions.max() >= n_rows):
        raise ValueError(
            f"{where} has positions from {positions.min()} to {positions.max()}, outside the "
            "rows of X. Give positions counted from 0, not index labels."
        )
    return positions.astype(np.intp)
