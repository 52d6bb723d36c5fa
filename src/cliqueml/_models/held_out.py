"""Pair each fitted model with the rows that it may explain."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cliqueml._data.rows import Rows
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._data.target import labels_of, sorted_classes
from cliqueml._messages import listing
from cliqueml._models.calling.adapt import (
    adapt_fitted,
    check_fitted,
    ready_to_predict,
    refuse_classes,
)
from cliqueml._models.calling.columns import match_columns, names_for
from cliqueml._models.calling.detectors import DetectorPredictor
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.offsets import (
    ZeroOffsetPredictor,
    own_offset_argument,
    requires_offset,
    shift_of,
)
from cliqueml._models.calling.out_of_bag import OutOfBagPredictor
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.calling.survival import SurvivalPredictor, horizon_for, outcomes_of
from cliqueml._models.fitting.folds import check_splits
from cliqueml._models.fold_models import FitRecord, FoldModels, column_fingerprints, fingerprint
from cliqueml._models.libraries import as_estimator, library_of
from cliqueml._models.nesting import final_step, name_of, unwrap
from cliqueml._models.resolving.loss import several_quantiles
from cliqueml._models.resolving.task import known_task
from cliqueml._note import option
from cliqueml._question.losses import Loss
from cliqueml._question.offsets import Shift
from cliqueml._question.options import Options
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Target, Task, make_target
from cliqueml._typing import Array, Fitting

_OTHER_ROWS = (
    "{} differs from what these FoldModels were fitted on, so a row could meet a model that "
    "trained on it. Pass the same rows in the same order; for new rows, use explain_fitted."
)


@dataclass(frozen=True)
class Fold:
    """A model and its held-out rows. `train_rows` is None for a model that came fitted."""

    predictor: Predictor
    test_rows: Array
    train_rows: Array | None = None
    repeat: int = 0
    number: int = 0
    shift: Shift | None = None

    @property
    def where(self) -> str:
        return "The model" if self.train_rows is None else f"The model of fold {self.number}"


@dataclass(frozen=True)
class HeldOut:
    """The folds of a run, the caller's `data`, and its table and target as the models take them.

    `positions` places the rows in a streamed source.
    """

    folds: list[Fold]
    data: Rows
    table: Table
    target: Target | None
    fitting: Fitting
    positions: Array | None = None

    @property
    def n_repeats(self) -> int:
        return self.folds[-1].repeat + 1

    @property
    def offset(self) -> Array | None:
        return self.data.offset

    @property
    def predictor(self) -> Predictor:
        """The first model, which has the task, outputs and classes of all."""
        return self.folds[0].predictor

    def take(self, rows: Array) -> "HeldOut":
        """Keep some ascending rows, each with the models that held it out, as a single repeat."""
        places = (np.flatnonzero(np.isin(rows, fold.test_rows)) for fold in self.folds)
        folds = [
            replace(fold, test_rows=own, repeat=0)
            for fold, own in zip(self.folds, places, strict=True)
            if len(own)
        ]
        target = None if self.target is None else self.target.take(rows)
        table = self.table.take(rows)
        data = Rows(table, offset=None if self.offset is None else self.offset[rows])
        return HeldOut(folds, data, table, target, self.fitting)

    def of_table(self, table: Table) -> "HeldOut":
        """Give a fitted model other rows, which are already as it takes them, with no target."""
        fold = replace(self.folds[0], test_rows=np.arange(table.n_rows))
        return HeldOut([fold], Rows(table), table, None, self.fitting)


def _target_for(data: Rows, predictor: Predictor) -> Target | None:
    if data.y is None:
        return None
    target = make_target(data.y, predictor.task, predictor.classes)
    target = replace(target, horizon=predictor.horizon).for_quantiles(predictor.quantiles)
    if target.n_outputs != predictor.n_outputs:
        raise ValueError(
            f"The model gives {predictor.n_outputs} outputs for each row, but y has "
            f"{target.n_outputs} columns. Check y and task."
        )
    return target


def _fitting(model: Any, predictor: Predictor, cv: str | None) -> Fitting:
    name = name_of(final_step(model)[1])
    return Fitting(model=name, task_inferred=predictor.inferred, cv=cv, repeats=1)


def model_and_table(model: Any, given: Table, argument: str = "X") -> tuple[Any, Table]:
    """Give a fitted model in the state to predict, and the table as it takes it."""
    if isinstance(model, FoldModels):
        raise TypeError("Pass FoldModels to explain, or its final_model to explain_fitted.")
    model = ready_to_predict(model)
    check_fitted(model)
    return model, match_columns(model, given, argument)


def hold_out_all(model: Any, data: Rows, options: Options) -> HeldOut:
    """Give a fitted model one fold, of all rows."""
    model, table = model_and_table(model, data.table)
    task = known_task(model, data, options)
    rows = np.arange(table.n_rows)
    predictor: Predictor
    if task is SURVIVAL:
        refuse_classes(options.classes, task)
        outcomes = outcomes_of(model, data)
        horizon = horizon_for([model], outcomes, options.loss)
        known = replace(data, table=table)
        predictor = SurvivalPredictor(model, horizon, options.loss, known, outcomes, rows)
    else:
        predictor = adapt_fitted(model, table, data.y, task, options)
    fold = Fold(predictor, rows, shift=shift_for(predictor, table, data, options.loss))
    target = _target_for(data, predictor)
    return HeldOut([fold], data, table, target, _fitting(model, predictor, None))


def shift_for(predictor: Predictor, table: Table, data: Rows, loss: Loss) -> Shift | None:
    if data.offset is not None:
        return shift_of(predictor, loss, table, data.offset)
    if data.y is not None:
        check_offset_is_given(predictor.model, data)
    return None


def needs_offset(model: Any) -> bool:
    final = unwrap(model)[1]
    return library_of(final).needs_offset(final) or requires_offset(final)


def check_offset_is_given(model: Any, data: Rows) -> None:
    if data.offset is None and needs_offset(model):
        raise ValueError(
            "This model was fitted with an offset or exposure, which its predict leaves out for "
            f"new rows. Pass {option('offset')}, with the logarithm of any exposure, or zeros for an exposure of 1."
        )


def check_column_order(held_out: HeldOut, given: Table, order: Sequence[Hashable]) -> None:
    """Refuse a frame whose columns are not in the reference's `order`, if the model goes by position."""
    if given.names == order:
        return
    theirs = [name for name in order if given.has(name)]
    own = [given.names[j] for j in sorted(given.position(name, "X") for name in theirs)]
    if not given.named or theirs == own:
        return
    if names_for(held_out.predictor.model, held_out.table) is None and _heeds_order(held_out):
        raise ValueError(
            f"X has its columns in the order {listing(own)}, but reference in the order "
            f"{listing(theirs)}. The model has no names to say which is right. Give both the order "
            "that it was trained on."
        )


def _heeds_order(held_out: HeldOut) -> bool:
    """Say whether moving a frame's columns changes the outputs. A function may find them by name."""
    predictor = held_out.predictor
    rows = evenly_spaced(held_out.table.n_rows, 16)
    table = held_out.table.take(rows)
    moved = table.select(np.roll(np.arange(len(table.names)), 1).tolist())
    try:
        return not np.array_equal(predictor.outputs(table), predictor.outputs(moved))
    except Exception:  # A model may refuse in any way.
        return True


def with_other_rows(held_out: HeldOut, data: Rows, positions: Array | None = None) -> HeldOut:
    """Give the same fitted model other rows to explain."""
    predictor = held_out.predictor
    rows = held_out.of_table(match_columns(predictor.model, data.table))
    target = _target_for(data, predictor)
    return replace(rows, data=data, target=target, positions=positions)


def hold_out_folds(fitted: FoldModels, data: Rows, options: Options) -> HeldOut:
    """Pair each fold's model with its rows. Those from `cross_fit` bring their weights, groups and offset."""
    loss = options.loss
    record = fitted._record
    predictors: list[Predictor]
    if record is None:
        check_splits(fitted.splits, data.table.n_rows, "FoldModels")
        table = match_columns(fitted.models[0], data.table)
        task = known_task(fitted.models[0], data, options)
        if task is SURVIVAL:
            outcomes = outcomes_of(fitted.models[0], data)
            predictors = _survival_predictors(fitted, replace(data, table=table), outcomes, loss)
        else:
            predictors = _adapt_all(fitted, table, data, task, options)
        repeats = [0] * len(predictors)
        fitting = _fitting(fitted.models[0], predictors[0], "given splits")
    else:
        if options.task and options.task is not record.task:
            raise ValueError(
                f"{option('task', options.task.name)}, but these models were fitted for {record.task.name}."
            )
        table = _same_rows(record, data.table)
        repeats = record.repeats
        fitting = record.fitting
        predictors = _recorded_predictors(fitted, record, table, loss)
        if data.offset is not None and not np.array_equal(data.offset, record.offset):  # type: ignore[arg-type]
            raise ValueError(
                "offset differs from what these FoldModels were fitted with. Pass it to cross_fit; "
                "they remember it."
            )
        weights = record.weights if data.weights is None else data.weights
        groups = record.groups if data.groups is None else data.groups
        data = replace(data, weights=weights, groups=groups, offset=record.offset)
    target = _target_for(data, predictors[0])
    if record and target and fingerprint(target.values) != record.target_fingerprint:
        raise ValueError(_OTHER_ROWS.format("y"))
    folds = [
        Fold(
            predictors[k],
            test,
            train,
            repeats[k],
            k - repeats.index(repeats[k]),
            shift_for(predictors[k], table, data, loss),
        )
        for k, (train, test) in enumerate(fitted.splits)
    ]
    return HeldOut(folds, data, table, target, fitting)


def _recorded_predictors(
    fitted: FoldModels, record: FitRecord, table: Table, loss: Loss
) -> list[Predictor]:
    if record.task is ANOMALY:
        return [DetectorPredictor(model, ANOMALY, 1, None) for model in fitted.models]
    if record.outcomes is not None:
        data = Rows(table, weights=record.weights)
        return _survival_predictors(fitted, data, record.outcomes, loss)
    if record.offset is not None and own_offset_argument(fitted.models[0]) and not record.votes:
        return [ZeroOffsetPredictor(model, record.task) for model in fitted.models]
    outputs = (record.task, record.n_outputs, record.classes)
    predictors: list[Predictor] = [
        EstimatorPredictor(ready_to_predict(as_estimator(model)), *outputs)
        if record.votes is None
        else OutOfBagPredictor(model, *outputs, record.votes[k])
        for k, model in enumerate(fitted.models)
    ]
    for predictor in predictors:
        predictor.quantiles = several_quantiles(predictor.model, loss)
    return predictors


def _survival_predictors(
    fitted: FoldModels, data: Rows, outcomes: Any, loss: Loss
) -> list[Predictor]:
    horizon = horizon_for(list(fitted.models) if outcomes is None else [], outcomes, loss)
    return [
        SurvivalPredictor(model, horizon, loss, data, outcomes, train)
        for model, (train, _) in zip(fitted.models, fitted.splits, strict=True)
    ]


def _same_rows(record: FitRecord, table: Table) -> Table:
    if table.n_rows != record.n_rows:
        raise ValueError(
            _OTHER_ROWS.format(f"X, with {table.n_rows:,} rows and not {record.n_rows:,},")
        )
    absent = [name for name in record.names if not table.has(name)]
    if absent:
        raise ValueError(f"The models were trained on columns that X lacks: {listing(absent)}.")
    if table.names != record.names:
        table = table.select([table.position(name, "X") for name in record.names])
    if column_fingerprints(table) != record.fingerprints:
        raise ValueError(_OTHER_ROWS.format("X"))
    return table


def _adapt_all(
    fitted: FoldModels, table: Table, data: Rows, task: Task | None, options: Options
) -> list[Predictor]:
    """Adapt the caller's own fold models, of which some may have missed a class."""
    for model in fitted.models[1:]:
        if match_columns(model, data.table).names != table.names:
            raise ValueError("The fold models were trained on different columns or column orders.")
    predictors = [
        adapt_fitted(model, table.take(test), data.y, task, options)
        for model, (_, test) in zip(fitted.models, fitted.splits, strict=True)
    ]
    tasks = {predictor.task.name for predictor in predictors}
    if len(tasks) > 1:
        raise ValueError(
            f"The fold models mix tasks: {listing(sorted(tasks))}. Pass {option('task')}."
        )
    if predictors[0].task.has_classes:
        known = [p.classes for p in predictors if p.classes is not None]
        if data.y is not None:
            labels = labels_of(data.y)
            # A class may be unknown to every model only if none of them trained on it.
            trained = np.concatenate([train for train, _ in fitted.splits])
            known.append(labels[~np.isin(labels, labels[trained])])
        classes = sorted_classes(np.concatenate(known))
        for predictor in predictors:
            predictor.classes = classes
            predictor.n_outputs = len(classes)
    return predictors
