"""Make a `Sweeper`: check the cost, build the grids, and settle the question."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cliqueml._answers.directions.stability import check_stability
from cliqueml._answers.summary.class_weights import check_class_weight
from cliqueml._api.ties import tied_grids, with_tied_groups
from cliqueml._data.features import Feature, resolve_features, with_groups
from cliqueml._data.inputs import as_table, match_reference
from cliqueml._data.rows import Rows
from cliqueml._data.table import Table
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement, build_replacement
from cliqueml._messages import listing
from cliqueml._models.fitting.cloning import will_give_probabilities
from cliqueml._models.fitting.crossfit import CrossFit
from cliqueml._models.fitting.presets import Preset
from cliqueml._models.held_out import HeldOut, check_column_order, hold_out_folds
from cliqueml._models.resolving.loss import choose_loss, several_quantiles
from cliqueml._models.resolving.question import followed_output, resolve
from cliqueml._question.options import Options
from cliqueml._sweep import limits, shapley
from cliqueml._sweep.reference import Reference
from cliqueml._sweep.sweeper import Sweeper
from cliqueml._workers.threads import Threads


def sweeper_for(held_out: HeldOut, options: Options, reference: Any = None) -> Sweeper:
    """Plan the sweep of models that are already fitted."""
    table = held_out.table
    data = held_out.data
    predictor = held_out.predictor
    question = resolve(held_out, options)
    check_class_weight(options.class_weight, predictor.classes, data.y is not None)
    source = table if reference is None else match_reference(reference, table, data.table)
    size = (table.n_rows, predictor.n_outputs, held_out.n_repeats)
    replacement = build_grids(predictor.model, data.table, source, options, *size)
    if source is not table:
        _check_kinds(table, replacement.grids)
        if (given := as_table(reference, "reference")).named:
            check_column_order(held_out, data.table, given.names)
    sets = tied_grids(source, replacement, options)
    return Sweeper(options, question, replacement, Reference(source), sets)


def fit_with_sweeper(estimator: Any, data: Rows, options: Options) -> tuple[HeldOut, Sweeper]:
    """Check all that needs no fitted model, and only then fit the folds."""
    # A job that is far too large is refused before its rows are split, or any column is read.
    features = _named_features(data.table, data.table, options)
    limits.check_result_size(options, data.table.n_rows, len(features), options.repeats)
    if not isinstance(estimator, str | Preset) and options.feature_groups is None:
        limits.check_distinct_values(estimator, options, data.table.n_rows, data.table, features)
    fit = CrossFit(estimator, data, options)
    check_stability(options.stability, sum(map(len, fit.splits)), fit.out_of_bag)
    data = fit.data
    target = fit.target
    has_probabilities = will_give_probabilities(fit.inner)
    loss = choose_loss(options.loss, fit.inner, target, has_probabilities, data.y is not None)
    loss.check_target(target.values)
    check_class_weight(options.class_weight, target.classes)
    size = (data.table.n_rows, target.n_outputs, options.repeats)
    replacement = build_grids(fit.inner, data.table, data.table, options, *size)
    loss.try_out(target.take(slice(100)).truth())
    followed_output(target, several_quantiles(fit.inner, options.loss), data, options)
    held_out = hold_out_folds(fit.run(), data, replace(options, task=None))
    question = resolve(held_out, options, has_probabilities)  # A search may have changed the model.
    sets = tied_grids(data.table, replacement, options)
    return held_out, Sweeper(options, question, replacement, Reference(data.table), sets)


def build_grids(
    model: Any,
    given: Table,
    reference: Table,
    options: Options,
    n_rows: int,
    n_outputs: int = 1,
    repeats: int = 1,
) -> Replacement:
    """Build the grids, unless a job of this size could not finish. The model need not be fitted.

    `reference` has the columns of the table that was `given`, as the model takes them.
    """
    features = _named_features(given, reference, options)
    if isinstance(options.feature_groups, str):
        features = with_tied_groups(reference, features)
    limits.check_result_size(options, n_rows, len(features), repeats)
    limits.check_distinct_values(model, options, n_rows, reference, features)
    (seed,) = options.seeds("donors", 1)
    run = Threads(options.n_threads).map
    replacement = build_replacement(reference, features, options.grid, options.n_grid, seed, run)
    limits.check_cost(model, options, replacement.grids, n_rows, n_outputs, repeats)
    if options.shapley is True:
        shapley.check_job(model, options, replacement.grids, reference, n_rows * repeats)
    return replacement


def _named_features(given: Table, table: Table, options: Options) -> list[Feature]:
    order = (given if given.named else table).names
    features = resolve_features(options.features, table, order)
    if isinstance(options.feature_groups, Mapping):
        return with_groups(features, options.feature_groups, table, order)
    return features


def needed_columns(given: Table, table: Table, options: Options) -> set[int]:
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
