"""Pair each fitted model with the rows that it may explain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.table import Table
from cliqueml._data.target import Target, labels_of, make_target, sorted_classes
from cliqueml._messages import listing
from cliqueml._method.folds import check_splits
from cliqueml._models.adapt import adapt_fitted, check_fitted
from cliqueml._models.anatomy import final_step
from cliqueml._models.columns import match_columns
from cliqueml._models.estimators import EstimatorPredictor
from cliqueml._models.fold_models import FoldModels, Origin, column_fingerprints, fingerprint
from cliqueml._models.out_of_bag import OutOfBagPredictor
from cliqueml._models.predictor import Predictor
from cliqueml._run.problem import Problem
from cliqueml._typing import Array


@dataclass(frozen=True)
class Member:
    """`train` is None unless the model comes from a cross-validation."""

    predictor: Predictor
    rows: Array
    train: Array | None = None
    repeat: int = 0
    fold: int = 0

    @property
    def where(self) -> str:
        return "The model" if self.train is None else f"The model of fold {self.fold}"


@dataclass(frozen=True)
class Panel:
    """The models of a run, and the table and target as those models take them."""

    members: list[Member]
    table: Table
    target: Target | None
    settings: dict[str, Any]


def _model_name(model: Any) -> str:
    final = final_step(model)[1]
    return str(getattr(final, "__name__", type(final).__name__))


def target_for(problem: Problem, predictor: Predictor) -> Target | None:
    if problem.y is None:
        return None
    target = make_target(problem.y, predictor.task, predictor.classes)
    if target.n_outputs != predictor.n_outputs:
        raise ValueError(
            f"The model gives {predictor.n_outputs} outputs for each row, but y has "
            f"{target.n_outputs} columns. Check y and task."
        )
    return target


def single_panel(model: Any, problem: Problem, task: Any, classes: Any) -> Panel:
    if isinstance(model, FoldModels):
        raise TypeError("Pass FoldModels to explain, or its final_model to explain_fitted.")
    check_fitted(model)
    table = match_columns(model, problem.table)
    predictor = adapt_fitted(model, table, problem.y, task, classes)
    settings = {
        "model": _model_name(model),
        "task_inferred": predictor.inferred,
        "cv": None,
        "repeats": 1,
    }
    return Panel(
        [Member(predictor, np.arange(table.n_rows))],
        table,
        target_for(problem, predictor),
        settings,
    )


def fold_panel(folds: FoldModels, problem: Problem, task: Any) -> Panel:
    origin = folds._origin
    predictors: list[Predictor]
    if origin is None:
        check_splits(folds.splits, problem.table.n_rows, "FoldModels")
        table = match_columns(folds.models[0], problem.table)
        predictors = _adapt_all(folds, table, problem, task)
        repeats = [0] * len(predictors)
        settings = {
            "model": _model_name(folds.models[0]),
            "task_inferred": predictors[0].inferred,
            "cv": "given splits",
            "repeats": 1,
        }
    else:
        if task not in ("auto", origin.task):
            raise ValueError(f"task={task!r}, but these models were fitted for {origin.task}.")
        table, repeats, settings = _same_rows(origin, problem.table), origin.repeat, origin.settings
        shape = (origin.task, origin.n_outputs, origin.classes)
        predictors = [
            EstimatorPredictor(model, *shape)
            if origin.votes is None
            else OutOfBagPredictor(model, *shape, origin.votes[k])
            for k, model in enumerate(folds.models)
        ]
    target = target_for(problem, predictors[0])
    if origin and target and fingerprint(target.values) != origin.target_fingerprint:
        raise ValueError(_OTHER_ROWS.format("y"))
    members = [
        Member(predictor, test, train, repeat, k - repeats.index(repeat))
        for k, (predictor, (train, test), repeat) in enumerate(
            zip(predictors, folds.splits, repeats, strict=True)
        )
    ]
    return Panel(members, table, target, settings)


_OTHER_ROWS = (
    "{} differs from what these FoldModels were fitted on, so a row could meet a model that "
    "trained on it. Pass the same rows in the same order; for new rows, use explain_fitted."
)


def _same_rows(origin: Origin, table: Table) -> Table:
    if table.n_rows != origin.n_rows:
        raise ValueError(
            _OTHER_ROWS.format(f"X, with {table.n_rows:,} rows and not {origin.n_rows:,},")
        )
    absent = [name for name in origin.names if not table.has(name)]
    if absent:
        raise ValueError(f"The models were trained on columns that X lacks: {listing(absent)}.")
    if table.names != origin.names:
        table = table.select([table.position(name, "X") for name in origin.names])
    if column_fingerprints(table) != origin.fingerprints:
        raise ValueError(_OTHER_ROWS.format("X"))
    return table


def _adapt_all(folds: FoldModels, table: Table, problem: Problem, task: Any) -> list[Predictor]:
    """Adapt the caller's own fold models, of which some may have missed a class."""
    for model in folds.models[1:]:
        if match_columns(model, problem.table).names != table.names:
            raise ValueError("The fold models were trained on different columns or column orders.")
    predictors = [
        adapt_fitted(model, table.take(test), problem.y, task, None)
        for model, (_, test) in zip(folds.models, folds.splits, strict=True)
    ]
    tasks = {predictor.task for predictor in predictors}
    if len(tasks) > 1:
        raise ValueError(f"The fold models mix tasks: {listing(sorted(tasks))}. Pass task=.")
    if tasks == {"classification"}:
        known = [p.classes for p in predictors if p.classes is not None]
        if problem.y is not None:
            labels = labels_of(problem.y)
            # A class may be unknown to every model only if none of them trained on it.
            trained = np.concatenate([train for train, _ in folds.splits])
            known.append(labels[~np.isin(labels, labels[trained])])
        classes = sorted_classes(np.concatenate(known))
        for predictor in predictors:
            predictor.classes, predictor.n_outputs = classes, len(classes)
    return predictors
