"""Check and split a cross-validation, and then fit its models."""

import re
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from cliqueml._data.rows import Rows
from cliqueml._data.target import labels_of
from cliqueml._messages import check_choice, check_integer, first_line, listing, show
from cliqueml._models.calling.offsets import check_task, name_a_loss
from cliqueml._models.calling.out_of_bag import check_out_of_bag, out_of_bag_votes
from cliqueml._models.calling.survival import check_trainable, horizon_for, outcomes_of
from cliqueml._models.fitting.arguments import as_requested, check_takes_exposure, fit_arguments
from cliqueml._models.fitting.cloning import check_estimator, check_suits_data, fresh
from cliqueml._models.fitting.folds import Split, dependent_rows, folds_by_time, make_splits
from cliqueml._models.fitting.offsets import offset_in_fit, take_offset, take_weights
from cliqueml._models.fitting.presets import (
    PRESETS,
    Preset,
    chosen,
    coarse_times,
    make_preset,
    scale_penalty,
)
from cliqueml._models.fitting.training import Training, fit_model, tune
from cliqueml._models.fold_models import FitRecord, FoldModels, column_fingerprints, fingerprint
from cliqueml._models.libraries import library_of
from cliqueml._models.libraries.mlflow import is_logged
from cliqueml._models.nesting import final_step, is_search
from cliqueml._models.resolving.loss import several_quantiles
from cliqueml._models.resolving.task import estimator_task, known_task
from cliqueml._note import option
from cliqueml._question.losses import LOSSES, Loss
from cliqueml._question.options import Options
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Target, Task, infer_task, make_target
from cliqueml._typing import Array, Fitting
from cliqueml._workers import choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads


class CrossFit:
    """A cross-validation. Making one checks everything and splits the rows; `run` then fits the models.

    `inner` is the model that a search tunes. `splits` has a list for each repeat.
    """

    def __init__(self, estimator: Any, data: Rows, options: Options) -> None:
        self.options = options
        self.data, self.fit_params = take_offset(estimator, data, options.fit_params)
        if is_logged(estimator):
            raise TypeError(f"{estimator} is a trained model. Pass it to explain_fitted.")
        if isinstance(estimator, str):
            name = check_choice("estimator", estimator, PRESETS, "a scikit-learn estimator")
            estimator = Preset(name, {})
        preset = estimator if isinstance(estimator, Preset) else None
        instance = None if preset or isinstance(estimator, type) else estimator
        task = known_task(instance, self.data, options)
        if self.data.y is None and task is not ANOMALY:
            raise ValueError(
                "y is None, but cross-validation needs a target. To explain unlabelled rows with a "
                f"trained model, use explain_fitted. To find unusual rows, pass {option('task', 'anomaly')}."
            )
        if not preset:
            check_estimator(estimator)
        target = _target(estimator, self.data, task, options.loss)
        preset = preset and chosen(preset, target, self.data.table, options)
        self.estimator = self._preset_model(preset, target) if preset else estimator
        self.inner = _inner(self.estimator)
        check_suits_data(self.inner, len(self.data.table.names), target.classes)
        labels = _labels(self.inner, self.data, target, bool(preset and preset.name == "forest"))
        self.training = self._training(self.estimator, preset, labels, target)
        self.target = target.for_quantiles(several_quantiles(self.inner, options.loss))
        self.fitting = Fitting(
            model=preset.name if preset else type(final_step(self.inner)[1]).__name__,
            task_inferred=bool(preset and not task),
            cv=_name(options.cv),
            repeats=options.repeats,
        )
        self.out_of_bag = self.fitting["cv"] == "oob"
        self.splits, self.groups = self._split(labels)
        if target.task is SURVIVAL:
            trained = [train for one in self.splits for train, _ in one]
            check_trainable(self.estimator, target.values, trained)
        if preset and preset.params:
            self.fitting["params"] = {key: _plain(value) for key, value in preset.params.items()}

    def _preset_model(self, preset: Preset, target: Target) -> Any:
        loss = self.options.loss
        if self.data.offset is not None and loss.name not in LOSSES:
            raise ValueError(
                f"offset is added on the link scale, which a preset takes from the loss. {name_a_loss()}"
            )
        return make_preset(preset, target, self.data.table, self.options)

    def _training(
        self, estimator: Any, preset: Preset | None, labels: Array, target: Target
    ) -> Training:
        """Give what each fit draws on. An offset may change the labels and the weights."""
        is_tuned = estimator is not self.estimator
        fit_params, weights = as_requested(estimator, self.fit_params, self.data.weights, is_tuned)
        self.data, fit_params = take_offset(estimator, self.data, fit_params)  # Under an alias.
        data = replace(self.data, weights=weights)
        is_offset_alone = data.offset is not None and not fit_params and weights is None
        offset: dict[str, Array] = {}
        is_exposure = False
        if data.offset is not None:
            given, fit_params = take_weights(fit_params, estimator, data)
            labels, weights, offset = offset_in_fit(
                estimator, target, self.options.loss, data.offset, labels, given
            )
            is_exposure = weights is not given
        if preset:
            scale_penalty(estimator, preset, labels, weights)
        params, routed = fit_arguments(
            estimator, fit_params, weights, data.groups, offset, is_offset_alone=is_offset_alone
        )
        if routed and is_exposure:
            check_takes_exposure(estimator)
        return Training(data.table, labels, target.task, params, routed)

    def _split(self, labels: Array) -> tuple[list[list[Split]], Array | None]:
        """Give the splits, and the groups of rows that a search's own folds must keep together."""
        cv = self.options.cv
        table = self.data.table
        groups = self.data.groups
        seeds = self.options.seeds("folds", self.options.repeats)
        if self.out_of_bag:
            check_out_of_bag(self.inner, groups is not None)
            return [[(np.arange(table.n_rows),) * 2]] * len(seeds), None  # One split of all rows.
        if groups is None and isinstance(cv, Integral):
            groups, timeline = dependent_rows(table, self.target)
            if timeline is not None:
                self.fitting["folds_along"] = timeline.name
                splits = folds_by_time(check_integer("cv", cv, 2), timeline, self.target, seeds)
                return splits, timeline.stretches()
        by_event = self.target.task is SURVIVAL and "Stratified" in type(cv).__name__
        strata = labels["event"] if by_event else labels
        return make_splits(cv, table, self.target, strata, groups, seeds), groups

    def run(self, refit: bool = False) -> FoldModels:
        """Tune a search once, fit each fold's model and, with `refit`, one on all rows."""
        options = self.options
        workers = choose_workers(options.client, Threads(options.n_threads))
        estimator = self.estimator
        best_params = None
        training = workers.share(self.training)
        if is_search(estimator):
            (seed,) = options.seeds("search", 1)
            groups = self.groups if isinstance(estimator.cv, int | None) else self.data.groups
            task = (estimator, training, groups, seed, workers.threads_per_fit(1))
            (best_params,) = workers.map(tune, [task])
            estimator = fresh(fresh(self.inner).set_params(**best_params))
            training = workers.share(self._training(estimator, None, self.training.y, self.target))
        jobs = [(f"fold {k}", train) for one in self.splits for k, (train, _) in enumerate(one)]
        if refit:
            jobs.append(("the final model", np.arange(self.data.table.n_rows)))
        shared = workers.share(fresh(estimator))
        n_threads = workers.threads_per_fit(len(jobs))
        tasks = [
            (where, shared, training, rows, seed, n_threads)
            for (where, rows), seed in zip(jobs, options.seeds("models", len(jobs)), strict=True)
        ]
        models = []
        with progress_bar(options.progress, "Fitting", len(tasks), "model") as advance:
            for model in workers.map(_fit_task, tasks):
                models.append(model)
                advance(1)
        final_model = models.pop() if refit else None
        return self._recorded(models, best_params, final_model)

    def _recorded(self, models: list[Any], best_params: Any, final_model: Any) -> FoldModels:
        data = self.data
        target = self.target
        n_rows = data.table.n_rows
        splits = [split for repeat in self.splits for split in repeat]
        votes = [out_of_bag_votes(model, n_rows) for model in models] if self.out_of_bag else None
        if votes is not None:
            splits = [(np.arange(n_rows), np.flatnonzero(vote.any(axis=0))) for vote in votes]
            if not all(len(test) for _, test in splits):
                raise ValueError(
                    f"{option('cv', 'oob')} found no row that a tree left out. Use more trees, or {option('cv', 5)}."
                )
        fitting = self.fitting.copy()
        if best_params:
            fitting["best_params"] = {key: _plain(value) for key, value in best_params.items()}
        record = FitRecord(
            task=target.task,
            classes=target.classes,
            n_outputs=target.n_outputs,
            n_rows=n_rows,
            target_fingerprint=fingerprint(target.values),
            outcomes=target.values if target.task is SURVIVAL else None,
            names=data.table.names,
            fingerprints=column_fingerprints(data.table),
            repeats=[r for r, repeat in enumerate(self.splits) for _ in repeat],
            groups=data.groups,
            weights=data.weights,
            offset=data.offset,
            votes=votes,
            fitting=fitting,
        )
        return FoldModels(
            models, splits, best_params=best_params, final_model=final_model, _record=record
        )


def _inner(estimator: Any) -> Any:
    return estimator.estimator if is_search(estimator) else estimator


def _target(estimator: Any, data: Rows, task: Task | None, loss: Loss) -> Target:
    y = data.y
    if y is None:
        if data.offset is not None:
            check_task(ANOMALY, 1)
        return Target(ANOMALY, np.ones((data.table.n_rows, 1)))  # Every loss takes these.
    if task is SURVIVAL:
        outcomes = np.asarray(outcomes_of(estimator, data))
        return Target(SURVIVAL, outcomes, horizon=horizon_for([], outcomes, loss))
    if isinstance(estimator, Preset):
        target = make_target(y, task or infer_task(y))
    else:
        target = make_target(y, estimator_task(_inner(estimator), task, y.ndim == 2))
    if target.classes is not None and len(target.classes) < 2:
        raise ValueError(
            f"y has one class, {listing(target.classes)}, in all {len(y):,} rows. "
            "A classifier needs at least two."
        )
    return target


def _labels(estimator: Any, data: Rows, target: Target, coarse: bool) -> Array:
    """Give the target in the form that `fit` takes."""
    if target.task is SURVIVAL:
        time, event = target.values.T
        records = np.empty(len(time), dtype=[("event", bool), ("time", np.float64)])
        records["event"] = event
        records["time"] = coarse_times(time) if coarse else time
        return records
    if data.y is None:
        return target.values[:, 0]
    labels = labels_of(data.y)
    if target.task.categorical:
        return labels
    if labels.dtype.kind not in "iuf":
        labels = target.values.reshape(labels.shape)
    keeps_column = data.y_is_column and library_of(final_step(estimator)[1]).keeps_y_column
    return labels[:, None] if keeps_column else labels


def _name(cv: Any) -> int | str:
    if isinstance(cv, str | int | np.integer):
        return cv if isinstance(cv, str) else int(cv)
    return type(cv).__name__ if hasattr(cv, "split") else "given splits"


def _fit_task(
    where: str, estimator: Any, training: Training, rows: Array, seed: int, n_threads: int
) -> Any:
    try:
        return fit_model(estimator, training, rows, seed, n_threads)
    except (TypeError, ValueError) as error:
        cause = first_line(error).rstrip(".")
        raise ValueError(f"Fitting {where} failed: {cause}.{_hint(cause, training)}") from error


def _hint(cause: str, training: Training) -> str:
    table = training.table
    if "NaN" in cause:
        return " Add an imputer to the pipeline, or use a preset such as 'forest'."
    if not re.search("convert|dtype|promot|float", cause, re.IGNORECASE):
        return ""
    odd = [name for j, name in enumerate(table.names[:1000]) if table.column(j).kind != "number"]
    fix = "encode them in a pipeline, or use a preset such as 'forest'"
    return f" X has columns that are not numbers ({listing(odd)}): {fix}." if odd else ""


def _plain(value: Any) -> Any:
    """Keep a parameter as plain data."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, bool | int | float | str) else show(value)
