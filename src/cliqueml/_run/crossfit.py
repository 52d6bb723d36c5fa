"""Plan a cross-validation, which checks everything, and then fit its models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cliqueml._data.dataset import Dataset
from cliqueml._data.target import labels_of
from cliqueml._messages import check_choice, check_integer, first_line, listing, show
from cliqueml._method.folds import Split, dependent_rows, folds_by_time, make_splits
from cliqueml._method.losses import loss_name
from cliqueml._method.tasks import (
    ANOMALY,
    REGRESSION,
    SURVIVAL,
    Target,
    Task,
    infer_task,
    make_target,
    stated_task,
)
from cliqueml._models.calling.adapt import estimator_task
from cliqueml._models.calling.detectors import is_detector
from cliqueml._models.calling.offsets import NEEDS_LOSS, check_task
from cliqueml._models.calling.out_of_bag import check_out_of_bag, out_of_bag_votes
from cliqueml._models.calling.own_loss import several_quantiles, task_of_loss
from cliqueml._models.calling.survival import check_trainable, horizon_for, is_survival, outcomes_of
from cliqueml._models.fitting.arguments import fit_arguments
from cliqueml._models.fitting.cloning import check_estimator, check_suits_data, fresh
from cliqueml._models.fitting.offsets import offset_in_fit, take_offset, take_weights
from cliqueml._models.fitting.presets import (
    PRESETS,
    Preset,
    coarse_times,
    make_preset,
    scale_penalty,
)
from cliqueml._models.fitting.training import Training, fit_model, tune
from cliqueml._models.fold_models import FitRecord, FoldModels, column_fingerprints, fingerprint
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import final_step, is_search
from cliqueml._run.options import Resources
from cliqueml._typing import Array, CrossValidation, FitSettings, LossLike
from cliqueml._workers import choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

_OF_ANY_TASK = ("squared_error", "absolute_error")


@dataclass(frozen=True)
class FitPlan:
    """`inner` is the model that a search tunes. `splits` has a list for each repeat.

    A search that makes its own folds keeps the rows of each of the `groups` together.
    """

    data: Dataset
    estimator: Any
    inner: Any
    training: Training
    target: Target
    splits: list[list[Split]]
    groups: Array | None
    out_of_bag: bool
    settings: FitSettings


def _inner(estimator: Any) -> Any:
    return estimator.estimator if is_search(estimator) else estimator


def plan_fit(
    estimator: Any,
    data: Dataset,
    resources: Resources,
    *,
    cv: CrossValidation,
    repeats: int,
    fit_params: Mapping[str, Any] | None,
    task: str,
    loss: LossLike = "auto",
) -> FitPlan:
    data, fit_params = take_offset(estimator, data, fit_params)
    stated = stated_task(task)
    if not isinstance(estimator, str | Preset | type) and is_detector(estimator, stated):
        stated = ANOMALY
    if data.y is None and stated is not ANOMALY:
        raise ValueError(
            "y is None, but cross-validation needs a target. To explain unlabelled rows with a "
            "trained model, use explain_fitted. To find unusual rows, pass task='anomaly'."
        )
    repeats = check_integer("repeats", repeats, 1)
    if isinstance(estimator, str):
        name = check_choice("estimator", estimator, PRESETS, "a scikit-learn estimator")
        estimator = Preset(name, {})

    preset = estimator if isinstance(estimator, Preset) else None
    if preset:
        estimator, target, task_inferred = _from_preset(preset, data, stated, loss)
    else:
        check_estimator(estimator)
        target = _target(estimator, data, stated, loss)
        task_inferred = False
    inner = _inner(estimator)
    name = preset.name if preset else type(final_step(inner)[1]).__name__
    check_suits_data(inner, len(data.table.names), target.classes)

    labels = _labels(inner, data, target, coarse=preset is not None and name == "forest")
    training = _training(estimator, preset, data, labels, target, fit_params, loss)
    target = target.for_quantiles(several_quantiles(inner, loss))

    settings = FitSettings(model=name, task_inferred=task_inferred, cv=_name(cv), repeats=repeats)
    groups = data.groups
    timeline = None
    if groups is None and isinstance(cv, Integral):
        groups, timeline = dependent_rows(data.table, target)
    seeds = resources.seeds("folds", repeats)
    out_of_bag = isinstance(cv, str) and cv == "oob"
    if out_of_bag:
        check_out_of_bag(inner, groups is not None)
        splits = [[(np.arange(data.table.n_rows),) * 2]] * repeats  # One split of all rows.
    elif timeline is not None:
        splits = folds_by_time(check_integer("cv", cv, 2), timeline, target, seeds)
        groups = timeline.stretches()
        settings["folds_along"] = timeline.name
    else:
        by_event = target.task is SURVIVAL and "Stratified" in type(cv).__name__
        strata = labels["event"] if by_event else labels
        splits = make_splits(cv, data.table, target, strata, groups, seeds)
    if target.task is SURVIVAL:
        check_trainable(estimator, target.values, [train for one in splits for train, _ in one])

    if preset and preset.params:
        settings["params"] = {key: _plain(value) for key, value in preset.params.items()}
    return FitPlan(data, estimator, inner, training, target, splits, groups, out_of_bag, settings)


def _from_preset(
    preset: Preset, data: Dataset, stated: Task | None, loss: LossLike
) -> tuple[Any, Target, bool]:
    """Give the preset's model, the target, and whether the task was guessed from `y`."""
    if data.offset is not None and not stated and loss in _OF_ANY_TASK:
        stated = REGRESSION  # No preset's classifier takes an offset.
    target = _target(preset, data, stated, loss)
    if data.offset is not None and loss_name(loss) in (None, "auto", "objective"):
        raise ValueError(
            f"offset is added on the link scale, which a preset takes from the loss. {NEEDS_LOSS}"
        )
    model = make_preset(preset, target.task, target.n_outputs, data.table, loss)
    return model, target, not (stated or task_of_loss(loss) or target.horizon)


def _training(
    estimator: Any,
    preset: Preset | None,
    data: Dataset,
    labels: Array,
    target: Target,
    fit_params: Mapping[str, Any] | None,
    loss: LossLike,
) -> Training:
    """Give what each fit draws on. An offset may change the labels and the weights."""
    weights = data.weights
    offset_argument: dict[str, Array] = {}
    if data.offset is not None:
        weights, fit_params = take_weights(fit_params, estimator, data)
        labels, weights, offset_argument = offset_in_fit(
            estimator, target, loss, data.offset, labels, weights
        )
    if preset:
        scale_penalty(estimator, preset, labels, weights)
    arguments = fit_arguments(estimator, fit_params, weights, data.groups, offset_argument)
    return Training(data.table, labels, target.task, arguments)


def _target(estimator: Any, data: Dataset, stated: Task | None, loss: LossLike) -> Target:
    y = data.y
    if y is None:
        if data.offset is not None:
            check_task(ANOMALY, 1)
        return Target(ANOMALY, np.ones((data.table.n_rows, 1)))  # Every loss takes these.
    if is_survival(estimator, data, stated, loss):
        outcomes = np.asarray(outcomes_of(estimator, data))
        return Target(SURVIVAL, outcomes, horizon=horizon_for([], outcomes, loss))
    if isinstance(estimator, Preset):
        target = make_target(y, stated or task_of_loss(loss) or infer_task(y))
    else:
        target = make_target(y, estimator_task(_inner(estimator), stated, y.ndim == 2))
    if target.classes is not None and len(target.classes) < 2:
        raise ValueError(
            f"y has one class, {listing(target.classes)}, in all {len(y):,} rows. "
            "A classifier needs at least two."
        )
    return target


def _labels(estimator: Any, data: Dataset, target: Target, coarse: bool) -> Array:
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
        return "oob" if isinstance(cv, str) else int(cv)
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


def fit_folds(plan: FitPlan, resources: Resources, refit: bool = False) -> FoldModels:
    workers = choose_workers(resources.client, Threads(resources.n_threads))
    data = plan.data
    estimator = plan.estimator
    best_params = None
    settings = plan.settings.copy()
    training = workers.share(plan.training)
    n_rows = data.table.n_rows
    if is_search(estimator):
        (seed,) = resources.seeds("search", 1)
        makes_folds = isinstance(estimator.cv, int | None)
        groups = plan.groups if makes_folds else data.groups
        task = (estimator, training, groups, seed, workers.threads_per_fit(1))
        (best_params,) = workers.map(tune, [task])
        estimator = fresh(fresh(plan.inner).set_params(**best_params))
    splits = [split for repeat in plan.splits for split in repeat]
    jobs = [(f"fold {k}", train) for repeat in plan.splits for k, (train, _) in enumerate(repeat)]
    jobs += [("the final model", np.arange(n_rows))] * refit
    shared = workers.share(fresh(estimator))
    n_threads = workers.threads_per_fit(len(jobs))
    tasks = [
        (where, shared, training, rows, seed, n_threads)
        for (where, rows), seed in zip(jobs, resources.seeds("models", len(jobs)), strict=True)
    ]
    models = []
    with progress_bar(resources.progress, "Fitting", len(tasks), "model") as advance:
        for model in workers.map(_fit_task, tasks):
            models.append(model)
            advance(1)
    final_model = models.pop() if refit else None
    votes = [out_of_bag_votes(model, n_rows) for model in models] if plan.out_of_bag else None
    if votes is not None:
        splits = [(np.arange(n_rows), np.flatnonzero(vote.any(axis=0))) for vote in votes]
        if not all(len(test) for _, test in splits):
            raise ValueError("cv='oob' found no row that a tree left out. Use more trees, or cv=5.")
    if best_params:
        settings["best_params"] = {key: _plain(value) for key, value in best_params.items()}
    record = FitRecord(
        task=plan.target.task,
        classes=plan.target.classes,
        n_outputs=plan.target.n_outputs,
        n_rows=n_rows,
        names=data.table.names,
        fingerprints=column_fingerprints(data.table),
        target_fingerprint=fingerprint(plan.target.values),
        repeats=[r for r, repeat in enumerate(plan.splits) for _ in repeat],
        groups=data.groups,
        weights=data.weights,
        offset=data.offset,
        outcomes=plan.target.values if plan.target.task is SURVIVAL else None,
        votes=votes,
        settings=settings,
    )
    return FoldModels(
        models, splits, best_params=best_params, final_model=final_model, _record=record
    )


def _plain(value: Any) -> Any:
    """Keep a parameter as plain data."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, bool | int | float | str) else show(value)
