"""What a second model needs of a result: its rows, columns, folds and loss."""

import numpy as np
import pandas as pd

from cliqueml._answers.summary.means import ranking_of
from cliqueml._data.target import labels_of
from cliqueml._question.losses import DEVIANCES, LOSSES
from cliqueml._result.result import Result
from cliqueml._stats.second_model import Lesson, lessons
from cliqueml._stats.slices import Slice
from cliqueml._typing import Array

_MOST_ROWS = 4000
_PARTS = 5
#: The losses that a better estimate of the mean, or of the chances, can lower.
_LOSSES = ("squared_error", "absolute_error", "brier", "log_loss", *DEVIANCES)


def lessons_in(result: Result, slices: list[Slice]) -> list[Lesson | None]:
    """Give None for a slice where it cannot be told."""
    run = result.run
    has_classes = result.task.has_classes
    scale = "probability" if has_classes else "prediction"
    if not slices or run.scale != scale or run.loss not in _LOSSES:
        return [None] * len(slices)
    rows = np.random.default_rng(0).permutation(result.weighted_rows)[:_MOST_ROWS]
    parts = _parts(result, rows)
    predictions = np.asarray(result.predictions, dtype=float)[rows].reshape(len(rows), -1)
    if has_classes:
        truth = np.eye(predictions.shape[1])[result.true_classes[rows]]
    else:
        assert result.target is not None
        truth = labels_of(result.target)[rows].astype(float).reshape(len(rows), -1)
    if not parts.any() or truth.shape != predictions.shape:
        return [None] * len(slices)
    formula = LOSSES[run.loss]
    if formula.takes:
        formula = formula.with_parameter(run.loss_parameter)

    def loss(guess: Array) -> Array:
        if has_classes or (formula.name in DEVIANCES and formula.parameter != 0):
            guess = np.maximum(guess, predictions / 4)
        return formula(truth, guess / guess.sum(axis=1, keepdims=True) if has_classes else guess)

    names = result.rule_names
    ranks = np.empty((len(rows), len(names)), dtype=np.float32, order="F")
    for j, name in enumerate(names):
        ranks[:, j] = pd.Series(result.column(name, rows).codes()).rank() / (len(rows) + 1)
    known = [one.column for found in slices for one in found.rule.conditions]
    known += [result.columns[name][0] for name in ranking_of(result).index[:3]]
    positions = [j for j, name in enumerate(names) if name in known]
    masks = [one.inside[np.searchsorted(result.scored, rows)] for one in slices]
    design = result.design.take(rows)
    return lessons(ranks, positions, predictions, truth, loss, design, parts, masks)


def _parts(result: Result, rows: Array) -> Array:
    """Keep groups together, and folds too, since a fold's rows share the quirks of its model."""
    units = pd.factorize(rows if result.groups is None else result.groups[rows])[0]
    folds = pd.Series(result.fold[rows]).groupby(units).transform("first")
    return np.asarray((pd.factorize(folds)[0] if folds.nunique() > 1 else units) % _PARTS)
