"""Cautions that come from looking at the data: copies, time order, new values and a leaked target."""

import numpy as np
import pandas as pd

from cliqueml._answers.notes.notes import FEWEST_ROWS
from cliqueml._data.column import Column
from cliqueml._data.table import evenly_spaced
from cliqueml._grids.grids import Grid
from cliqueml._messages import listing, show
from cliqueml._models.calling.detectors import isolates
from cliqueml._models.fitting.folds import dependent_rows
from cliqueml._note import CROSS_VALIDATION, Note, fill, option
from cliqueml._result.run import Run
from cliqueml._stats.copies import LEAST_SHARE
from cliqueml._stats.score_test import ranks
from cliqueml._sweep.reference import (
    FIRST_COLUMNS,
    SAMPLED_ROWS,
    Extent,
    column_blocks,
    count_in,
    hash_rows,
)
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

_MOST_LEADING = 300
#: The rank correlation from which a feature is the target in another form.
_SAME_ORDER = 0.9995
#: With fewer, thresholds on an honest feature may separate the classes.
_ROWS_PER_CLASS = 25
#: Well outside is beyond the reference's range by this share of that range.
_MARGIN = 0.1
_LEAST_OUTSIDE = 0.01
_NAMED_OUTSIDE = 8
#: The share of a grid beyond a fold's training rows, and the factor on that fold's importance.
_UNSEEN_SHARE = 0.25
_UNSEEN_FACTOR = 2
_MOST_FOLDS = 20
_OUR_FOLDS = fill("Without {} and {}, such rows stay in one fold.", option("cv"), option("groups"))


def parted_rows(answers: Answers, run: Run) -> Note | None:
    """Look for copies, or else neighbours in time, among the training rows of a row's model."""
    held_out = answers.held_out
    folds = [fold for fold in held_out.folds if fold.repeat == 0]
    # Only the caller's own splits or groups can have parted them.
    has_own_folds = held_out.data.groups is not None or isinstance(held_out.fitting["cv"], str)
    if not has_own_folds or folds[0].train_rows is None or held_out.target is None:
        return None
    copies, timeline = dependent_rows(held_out.data.table, held_out.target)
    if copies is not None:
        leaked = np.zeros(len(copies), dtype=bool)
        for fold in folds:
            own = fold.predictor.votes is not None  # Out of bag, a row is among its own train rows.
            trained = np.bincount(copies[fold.train_rows], minlength=len(copies))
            leaked[fold.test_rows] |= trained[copies[fold.test_rows]] > own
        if leaked.mean() >= LEAST_SHARE:
            finding = (
                f"With these splits, {leaked.sum():,} of {len(leaked):,} rows have an exact duplicate "
                "among their model's training rows, which makes even noise look important."
            )
            return Note("duplicate_rows", finding, _OUR_FOLDS)
    if timeline is None or not timeline.is_mixed(folds[0].train_rows, folds[0].test_rows):
        return None
    finding = (
        f"The target persists along {timeline.name}, but these splits train each model on rows "
        "just before and after those it explains. That flatters it, and any slow feature."
    )
    return Note("time_order", finding, _OUR_FOLDS)


def beyond_training(answers: Answers, run: Run) -> Note | None:
    """Look for importance that arises where one fold's model must extrapolate."""
    grids = answers.sweeper.grids
    size = answers.sizes
    folds = [one for one in answers.held_out.folds if one.repeat == 0][:_MOST_FOLDS]
    if len(folds) < 2 or folds[0].train_rows is None:
        return None
    means = np.array([answers.values[one.test_rows].mean(axis=0) for one in folds])
    others = (means.sum(axis=0) - means) / (len(folds) - 1)
    stands_out = (means > _UNSEEN_FACTOR * others) & (size > 0.02 * size.max())
    names = []
    for f in np.flatnonzero(stands_out.any(axis=0))[:_MOST_LEADING]:
        (j, *more) = grids[f].feature.columns
        if more or grids[f].keys[0].kind == "level":
            continue
        column = answers.held_out.table.column(j).floats()
        seen = (column[folds[k].train_rows] for k in np.flatnonzero(stands_out[:, f]))
        if any(_unseen_share(grids[f], pd.Series(one)) > _UNSEEN_SHARE for one in seen):
            names.append(grids[f].feature.name)
    if not names:
        return None
    return Note(
        "beyond_training",
        f"One fold's model trained on only part of the range of {listing(names)}, and extrapolates "
        "to the rest. That can give even a useless feature large values.",
        "Drop a column that only counts time, or give each fold more rows to train on.",
        names,
    )


def _unseen_share(grid: Grid, seen: pd.Series) -> float:
    margin = _MARGIN * (seen.max() - seen.min())
    slots = grid.keys[0].floats()
    return float(grid.weights[(slots < seen.min() - margin) | (slots > seen.max() + margin)].sum())


def training_rows(answers: Answers, run: Run) -> Note | None:
    """Look for a sample of X's rows in `reference`, which usually holds the training rows.

    How often reference rows have a copy among themselves says how often rows agree by luck.
    """
    table = answers.held_out.table
    reference = answers.sweeper.reference
    if isolates(answers.held_out.predictor):  # Its splits are random, so it memorises nothing.
        return None
    if reference.holds(table) or reference.first_hashes is None:
        return None
    sample = table
    if table.n_rows > SAMPLED_ROWS:
        sample = table.take(evenly_spaced(table.n_rows, SAMPLED_ROWS))
    copies = count_in(reference.first_hashes, hash_rows(sample, FIRST_COLUMNS))
    if np.count_nonzero(copies) < 0.1 * len(copies):
        return None
    theirs = reference.row_hashes
    assert theirs is not None
    own = hash_rows(sample)
    shared = np.mean(count_in(theirs.ordered, own) > 0)
    luck = theirs.share_repeated
    noise = np.sqrt(luck * (1 - luck) * (1 / len(own) + 1 / len(theirs.sample)))
    same_table = table.n_rows == reference.n_rows and (own == theirs.sample).all()
    if not same_table and shared - luck < 0.1 + 4 * noise:
        return None
    finding = (
        "{} of the explained rows are also in {}. If the model trained on them, they flatter it, "
        "and whatever it memorised looks important."
    )
    return Note(
        "training_rows",
        fill(finding, "All" if shared == 1 else f"About {shared:.0%}", option("reference")),
        fill("Explain other rows, or use {}, which cross-validates.", CROSS_VALIDATION),
    )


def outside_reference(answers: Answers, run: Run) -> Note | None:
    table = answers.held_out.table
    reference = answers.sweeper.reference
    if reference.holds(table):
        return None
    counts = {}
    anywhere = np.zeros(table.n_rows, dtype=bool)
    for block, columns in column_blocks(table, np.arange(len(reference.extents))):
        extents = reference.extents[block[0] : block[-1] + 1]
        is_outside = _outside(columns, extents)
        for k in np.flatnonzero(is_outside.any(axis=1)):
            count = int(is_outside[k].sum())
            singletons = 0 if columns[k].missing.all() else extents[k].singletons
            expected = table.n_rows * (1 + singletons) / (reference.n_rows + 1)  # Good and Turing.
            if count > max(_LEAST_OUTSIDE * table.n_rows, 2 * expected + 3 * np.sqrt(expected)):
                counts[table.names[block[k]]] = count
                anywhere |= is_outside[k]
    if not counts:
        return None
    names = sorted(counts, key=lambda name: -counts[name])
    listed = ", ".join(f"{show(name)} ({counts[name]:,})" for name in names[:_NAMED_OUTSIDE])
    more = f" and {len(names) - _NAMED_OUTSIDE:,} more columns" * (len(names) > _NAMED_OUTSIDE)
    rows = f"{anywhere.sum():,} of {table.n_rows:,} rows"
    template = "{} lie well outside {}, in {}. The model may be guessing there."
    finding = fill(template, rows, option("reference"), listed + more)
    advice = "Check those columns for changed units, new levels or gaps."
    return Note("outside_reference", finding, advice, names)


def _outside(columns: list[Column], extents: list[Extent]) -> Array:
    """Mark the far numbers, new levels and new gaps, as ``(columns, rows)``."""
    missing = np.array([column.missing for column in columns])
    is_new = np.zeros_like(missing)
    values = np.full(missing.shape, np.nan)
    for k, (column, known) in enumerate(zip(columns, extents, strict=True)):
        if column.kind == known.kind == "level":
            is_new[k] = [key not in known.levels for key in column.keys]
        elif column.kind == known.kind:
            values[k] = column.keys if column.kind == "number" else column.floats()
    low = np.array([known.low for known in extents])[:, None]
    high = np.array([known.high for known in extents])[:, None]
    has_gaps = np.array([known.has_gaps for known in extents])[:, None]
    with np.errstate(invalid="ignore"):
        margin = _MARGIN * (high - low) + np.finfo(float).tiny  # Clears a stored zero's key.
        is_far = (values < low - margin) | (values > high + margin)
    return np.where(missing, ~has_gaps, is_new | is_far)


def leaked_target(answers: Answers, run: Run) -> Note | None:
    """Look for a column that gives the target away, on a sample of rows.

    The leading features are the suspects; if the model is nearly perfect, the other columns too.
    """
    held_out = answers.held_out
    size = answers.sizes
    score = run.main_score
    table = held_out.table
    if held_out.target is None or score is None or table.n_rows < FEWEST_ROWS:
        return None
    leading = [f for f in np.argsort(-size)[:3] if size[f] > 0.5 * size.max()]
    suspects = [j for f in leading for j in answers.sweeper.grids[f].feature.columns[:10]]
    if score["skill"] > 0.99:
        suspects += range(min(len(table.names), 100))
    rows = evenly_spaced(table.n_rows, 2000)
    sample = table if len(rows) == table.n_rows else table.take(rows)
    outputs = held_out.target.values[rows].reshape(len(rows), -1).T[:10]
    are_classes = held_out.target.task.categorical
    leaks = [
        table.names[j]
        for j in dict.fromkeys(suspects)
        if any(_determines(sample.column(j), y, are_classes) for y in outputs)
    ]
    if not leaks:
        return None
    predicts = "alone predicts" if len(leaks) == 1 else "each predict"
    finding = (
        f"{listing(leaks)} {predicts} the target almost perfectly, which suggests leakage and "
        "hides the other features."
    )
    advice = "Drop any column that is made from the target, or known only after it."
    return Note("leaked_target", finding, advice, leaks)


def _determines(column: Column, y: Array, are_classes: bool) -> bool:
    """Say whether `y` follows from the column: by its few values, by thresholds, or by its order."""
    keys = column.codes() if column.kind == "level" else column.floats()
    keys = np.where(np.isnan(keys), np.inf, keys)
    order = np.argsort(keys)
    keys = keys[order]
    y = y[order]
    new_key = keys[1:] != keys[:-1]
    new_y = y[1:] != y[:-1]
    if not (new_y & ~new_key).any():
        counts = np.unique(y, return_counts=True)[1]
        if len(y) - counts.max() < 10:  # So few rows could stand apart by luck.
            return False
        if new_key.sum() < len(y) / 5:
            return True
        if are_classes:
            in_blocks = column.kind != "level" and new_y.sum() < len(counts)
            return in_blocks and len(y) >= _ROWS_PER_CLASS * len(counts)
    known = ~column.missing[order]
    if are_classes or column.kind == "level" or known.sum() < max(FEWEST_ROWS, len(y) / 2):
        return False
    a, b = (ranks(np.unique(x[known], return_inverse=True)[1]) - 0.5 for x in (keys, y))
    return bool(np.count_nonzero(new_y) >= 10 and (a @ b) ** 2 > _SAME_ORDER**2 * (a @ a) * (b @ b))
