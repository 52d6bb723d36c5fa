"""The plan of a sweep: the grids, the loss, and the output that effects follow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.dataset import Dataset
from cliqueml._data.features import Feature, resolve_features, with_groups
from cliqueml._data.inputs import as_table, match_reference
from cliqueml._data.table import Table
from cliqueml._engines.registry import first_engine
from cliqueml._messages import listing
from cliqueml._method.association import correlated_groups
from cliqueml._method.effects import Followed, output_columns, output_labels
from cliqueml._method.grids import Grid
from cliqueml._method.losses import Loss, survival_loss
from cliqueml._method.pairs import IfCheap, resolve_pairs
from cliqueml._method.replacements import Replacement, build_replacement
from cliqueml._method.tasks import Target
from cliqueml._models.calling.own_loss import choose_loss, several_quantiles
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.calling.scales import choose_scale, on_link_scale
from cliqueml._models.fitting.cloning import will_give_probabilities
from cliqueml._models.held_out import HeldOut, check_column_order, hold_out_folds
from cliqueml._run import limits
from cliqueml._run.class_weights import check_class_weight
from cliqueml._run.crossfit import FitPlan, fit_folds
from cliqueml._run.options import Resources, SweepOptions
from cliqueml._run.reference import Reference
from cliqueml._typing import Array, LossLike
from cliqueml._workers import Workers, choose_workers
from cliqueml._workers.threads import Threads


@dataclass(frozen=True)
class Plan:
    """What to compute, for any rows. `answers` names the reducers.

    `n_rows` is the size of the job, if its rows come in several sweeps. It is infinite for a service.
    """

    reference: Reference
    replacement: Replacement
    loss: Loss
    followed: Followed
    options: SweepOptions
    resources: Resources
    answers: tuple[str, ...] = ("values", "effects")
    n_rows: float | None = None

    @property
    def grids(self) -> list[Grid]:
        return self.replacement.grids

    def draws(self, held_out: HeldOut) -> Array | None:
        table = held_out.table
        positions = np.arange(table.n_rows) if held_out.positions is None else held_out.positions
        return self.replacement.draw(table, positions, self.reference.holds(table))

    def threads(self, predictor: Predictor) -> Threads:
        if self.resources.n_jobs is None and not predictor.threads_by_default:
            return Threads(1, limit=False)
        affordable = self.options.max_memory // self.options.task_bytes
        return Threads(max(1, min(self.resources.n_threads, affordable)))

    def workers(self, predictor: Predictor) -> Workers:
        return choose_workers(self.resources.client, self.threads(predictor))


def plan_fitted(
    held_out: HeldOut,
    data: Dataset,
    options: SweepOptions,
    resources: Resources,
    reference: Any = None,
) -> Plan:
    """Plan the sweep of models that are already fitted."""
    table = held_out.table
    loss, followed = loss_and_followed(held_out, data, options)
    check_class_weight(options.class_weight, held_out.predictor.classes, data.y is not None)
    source = table if reference is None else match_reference(reference, table, data.table)
    repeats = held_out.settings["repeats"]
    size = (table.n_rows, held_out.predictor.n_outputs, repeats)
    replacement = replacement_for(data.table, table, source, options, resources, repeats)
    limits.check_pairs(held_out.predictor.model, options, replacement.grids, *size)
    if source is not table:
        _check_kinds(table, replacement.grids)
        if (given := as_table(reference, "reference")).named:
            check_column_order(held_out, data.table, given.names)
    return Plan(Reference(source), replacement, loss, followed, options, resources)


def fit_and_plan(fit: FitPlan, options: SweepOptions, resources: Resources) -> tuple[HeldOut, Plan]:
    """Check all that needs no fitted model, and only then fit the folds."""
    table = fit.data.table
    repeats = len(fit.splits)
    has_probabilities = will_give_probabilities(fit.inner)
    loss = _loss(options.loss, fit.inner, fit.target, has_probabilities, fit.data.y is not None)
    loss.check_target(fit.target.values)
    check_class_weight(options.class_weight, fit.target.classes)
    limits.check_exact_cost_early(fit.inner, options, fit.data, table)  # Presets too.
    replacement = replacement_for(table, table, table, options, resources, repeats)
    size = (table.n_rows, fit.target.n_outputs, repeats)
    limits.check_pairs(fit.inner, options, replacement.grids, *size)
    loss.try_out(fit.target.take(slice(100)).truth())
    quantiles = several_quantiles(fit.inner, options.loss)
    _output(fit.target, quantiles, fit.data, options)
    engine = first_engine(fit.inner, options.engine, {})
    limits.check_exact_cost(engine, options, table.n_rows * repeats, replacement.grids)
    held_out = hold_out_folds(fit_folds(fit, resources), fit.data, loss=options.loss)
    # A search may have changed the model.
    loss, followed = loss_and_followed(held_out, fit.data, options, has_probabilities)
    return held_out, Plan(Reference(table), replacement, loss, followed, options, resources)


def loss_and_followed(
    held_out: HeldOut, data: Dataset, options: SweepOptions, use_probabilities: bool = True
) -> tuple[Loss, Followed]:
    """Settle what the values measure, and what the effects follow."""
    predictor = held_out.predictor
    use_probabilities &= all(fold.predictor.has_probabilities for fold in held_out.folds)
    labelled = held_out.target is not None
    loss = _loss(options.loss, predictor.model, predictor, use_probabilities, labelled)
    column, against, labels = _output(predictor, predictor.quantiles, data, options)
    scale = choose_scale(held_out, loss)
    followed = Followed(scale, column, labels, predictor.task.has_classes, against)
    return loss, on_link_scale(held_out, followed) if options.scale == "link" else followed


def _output(
    outputs: Target | Predictor, quantiles: Any, data: Dataset, options: SweepOptions
) -> tuple[int | None, int | None, list[Any]]:
    """Give the column that the effects follow, any that is taken from it, and the names of all."""
    if outputs.horizon is not None:
        if options.scale == "link":
            raise ValueError("scale='link' does not apply to survival. Remove it.")
        if options.output is not None:
            raise ValueError(
                "output does not apply to survival, whose effects follow the mean survival time. Remove it."
            )
        return len(outputs.horizon.times) - 1, None, outputs.horizon.times.tolist()
    labels = list(quantiles or output_labels(outputs.classes, data.y, outputs.n_outputs))
    return *output_columns(options.output, labels, outputs.task.has_classes), labels


def _loss(
    given: LossLike,
    model: Any,
    outputs: Target | Predictor,
    has_probabilities: bool,
    labelled: bool,
) -> Loss:
    if outputs.horizon is not None:
        return survival_loss(given, outputs.horizon.times, labelled)
    return choose_loss(given, model, outputs.task, has_probabilities, labelled)


def replacement_for(
    given: Table,
    table: Table,
    reference: Table,
    options: SweepOptions,
    resources: Resources,
    repeats: int = 1,
) -> Replacement:
    """Build the grids. The model takes `table` for the rows that were `given`."""
    features = _named_features(given, table, options)
    if isinstance(options.feature_groups, str):
        features = correlated_groups(reference, features)
    limits.check_rows(options, table.n_rows, len(features), repeats)
    (seed,) = resources.seeds("donors", 1)
    replacement = build_replacement(
        reference, features, options.grid, options.n_grid, seed, Threads(resources.n_threads).map
    )
    if not isinstance(options.pairs, IfCheap | None):
        resolve_pairs(options.pairs, replacement.grids)
    return replacement


def _named_features(given: Table, table: Table, options: SweepOptions) -> list[Feature]:
    order = (given if given.named else table).names
    features = resolve_features(options.features, table, order)
    if isinstance(options.feature_groups, Mapping):
        return with_groups(features, options.feature_groups, table, order)
    return features


def needed_columns(given: Table, table: Table, options: SweepOptions) -> set[int]:
    """Give the columns whose values the grids draw on. A conditional grid draws on all."""
    if options.grid_name == "conditional":
        return set(range(len(table.names)))
    return {j for feature in _named_features(given, table, options) for j in feature.columns}


def _check_kinds(table: Table, grids: list[Grid]) -> None:
    odd = []
    for grid in grids:
        for j, keys in zip(grid.feature.columns, grid.keys, strict=True):
            if not (table.holds_plain_numbers(j) and keys.kind == "number"):
                own = table.column(j)
                if own.kind != keys.kind and not (own.missing.all() or keys.missing.all()):
                    odd.append(table.names[j])
    if odd:
        raise ValueError(
            f"reference and X hold different kinds of values in {listing(odd)}. "
            "Give both the same dtypes."
        )
