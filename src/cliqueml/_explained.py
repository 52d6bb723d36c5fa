"""From a sweep to the contents of an `Explanation`, or to `Curves`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.means import Design, weigh_rows
from cliqueml._data.dataset import Dataset
from cliqueml._engines.prepared import Prepared
from cliqueml._messages import WARNS_OF_NOTES, CliqueWarning, show
from cliqueml._method.replacements import Conditional, Replacement
from cliqueml._method.tasks import ANOMALY
from cliqueml._models.held_out import HeldOut
from cliqueml._result.curves import Curves
from cliqueml._result.evidence import usual_tests
from cliqueml._result.mean_curves import MeanCurves
from cliqueml._result.result import Result
from cliqueml._result.run import Run
from cliqueml._run import diagnostics, limits
from cliqueml._run.class_weights import given_weights, measured_weights
from cliqueml._run.data_notes import parted_rows
from cliqueml._run.draws import find_draws
from cliqueml._run.pairs import PairResult, explain_pairs, why_skipped
from cliqueml._run.plan import Plan
from cliqueml._run.stability import steady_effects
from cliqueml._run.sweep import SweepResult, sweep
from cliqueml._typing import Array


def swept(
    data: Dataset,
    plan: Plan,
    held_out: HeldOut,
    prepared: list[Prepared] | None = None,
    check: bool = True,
    stability: bool = False,
) -> Result:
    """Run the sweep with the weights of the summaries, which its mean curves need."""
    by_class = given_weights(plan.options.class_weight, held_out.target, data.weights)
    weights = _row_weights(data, held_out, by_class)
    result = sweep(plan, held_out, prepared, check=check, weights=weights)
    contents = explained(data, plan, result, weights, by_class)
    if not stability:
        return contents
    tests = usual_tests(contents)
    is_real: Any = contents.task is ANOMALY  # A detector has no target that a feature could fail.
    if tests is not None:
        is_real = tests.selected.reindex(contents.names).to_numpy()
    return replace(contents, firm=steady_effects(plan, result) & is_real)


def _row_weights(data: Dataset, held_out: HeldOut, by_class: dict[Any, float] | None) -> Array:
    if by_class and held_out.target:
        return weigh_rows(by_class, held_out.target.values, data.weights)
    return np.ones(held_out.table.n_rows) if data.weights is None else data.weights


def _measured_weights(
    data: Dataset, plan: Plan, result: SweepResult, groups: Array | None
) -> dict[Any, float] | None:
    target = result.held_out.target
    if target is None or target.classes is None or "prediction" not in result.answers:
        return None
    rows = np.flatnonzero(result.fold >= 0)
    design = Design(_row_weights(data, result.held_out, None), groups).take(rows)
    outputs = result.answers["prediction"][rows]
    return measured_weights(
        target.take(rows), outputs, plan.followed.scale, design.weights, design.groups
    )


def _reweighted_curves(plan: Plan, result: SweepResult, before: Array, after: Array) -> Array:
    """Give the summed curves under other class weights, by sweeping all but the commonest class again."""
    held_out = result.held_out
    assert held_out.target is not None
    classes = held_out.target.values
    is_commonest = classes == np.bincount(classes, before > 0).argmax()
    factor = after[is_commonest].sum() / before[is_commonest].sum()
    kept = [
        (replace(fold, test_rows=rows), prepared)
        for fold, prepared in zip(held_out.folds, result.prepared, strict=True)
        if len(rows := fold.test_rows[~is_commonest[fold.test_rows]])
    ]
    curves: Array = factor * result.answers["curves"]
    if not kept:
        return curves
    folds, prepared = map(list, zip(*kept, strict=True))
    others = replace(held_out, folds=folds)
    again = sweep(plan, others, prepared, check=False, weights=after - factor * before)
    return np.asarray(curves + again.answers["curves"])


def explained(
    data: Dataset,
    plan: Plan,
    result: SweepResult,
    swept_weights: Array,
    by_class: dict[Any, float] | None,
) -> Result:
    """Join a sweep to the caller's data. Each caution is a warning to the entry point's caller.

    The sweep summed its curves by `swept_weights`. `by_class` has the caller's own class weights.
    """
    held_out = result.held_out
    draws = find_draws(data, plan, result)
    if plan.options.class_weight == "auto":
        by_class = _measured_weights(data, plan, result, draws.groups)
    weights = _row_weights(data, held_out, by_class)
    if "curves" in result.answers and not np.array_equal(weights, swept_weights):
        result.answers["curves"] = _reweighted_curves(plan, result, swept_weights, weights)
    names = held_out.table.names
    columns = {grid.feature.name: [names[j] for j in grid.feature.columns] for grid in plan.grids}
    table = data.table if data.table.named else held_out.table  # An array takes the model's names.
    if table.library == "sparse":  # Keep only what was explained, since it becomes dense.
        table = table.select(sorted({j for grid in plan.grids for j in grid.feature.columns}))
    assessment, notes = diagnostics.assess(plan, result, weights, by_class)
    if data.groups is not None or isinstance(held_out.settings["cv"], str):
        notes += tuple(parted_rows(data.table, held_out))
    notes += (draws.note,) if draws.note else ()
    for note in notes if WARNS_OF_NOTES.get() else ():
        if note.is_caution:
            warnings.warn(str(note), CliqueWarning, stacklevel=4)
    frame = table.to_pandas()
    used = set(names)
    prediction = result.answers.get("prediction")
    if prediction is not None and plan.followed.scale == "prediction" and prediction.shape[1] == 1:
        prediction = prediction[:, 0]
    contents = Result(
        values=result.answers["values"],
        effects=result.answers.get("effects"),
        predictions=prediction,
        link_predictions=result.answers.get("link_prediction"),
        changes=result.answers.get("changes"),
        curves=_mean_curves(plan, result, weights),
        centres=_centres(plan, held_out),
        baseline_loss=result.answers["baseline_loss"],
        fold=result.fold,
        stderr=result.stderr,
        weights=None if data.weights is None else data.weights.copy(),
        groups=None if draws.groups is None else pd.factorize(draws.groups)[0],
        adjusted=draws.tested,
        data=frame,
        target=None if data.y is None else data.y.set_axis(frame.index),
        columns=columns,
        library=data.table.library,
        engine=result.engine,
        run=Run(
            **diagnostics.describe(plan, held_out, result.fallback),
            **assessment,
            grid_digest=plan.replacement.grid_digest,
            outputs=plan.followed.labels,
            output=plan.followed.label,
            scale=plan.followed.scale,
            unused_columns=[name for name in table.names if name not in used],
            additive_scale=plan.followed.link or None,
            pairs_skipped=why_skipped(plan, result),
        ),
        notes=notes,
    )
    if plan.options.pairs is None or contents.run.pairs_skipped:
        return contents
    found = explain_pairs(plan, result, weights)
    return replace(contents, pairs=_of_pairs(contents, found))


def _of_pairs(contents: Result, found: PairResult) -> Result:
    names = list(contents.columns)
    pairs = [(names[j], names[k]) for j, k in found.pairs]
    has_scores = found.test == "score"
    run = replace(
        contents.run,
        pairs_tried=found.n_tried,
        additive_scale=found.scale,
        pair_test=found.test,
        pair_inflation=found.inflation.tolist() if has_scores else None,
        pair_priors=found.priors.tolist() if has_scores else None,
        fallback=contents.run.fallback if found.fallback is None else str(found.fallback),
    )
    return replace(
        contents,
        values=found.answers["values"],
        effects=found.answers["effects"],
        adjusted=found.answers["adjusted"],
        stderr=found.stderr,
        columns={pair: [*contents.columns[pair[0]], *contents.columns[pair[1]]] for pair in pairs},
        members={name: contents.columns[name] for pair in pairs for name in pair},
        engine=found.engine,
        run=run,
        notes=(),
        changes=None,
        curves=None,
    )


def _mean_curves(plan: Plan, result: SweepResult, weights: Array) -> MeanCurves | None:
    if "curves" not in result.answers:
        return None
    heights = result.answers["curves"] / (weights[result.fold >= 0].sum() or 1)
    return MeanCurves.of_grids(plan.grids, plan.replacement.kept, heights)


def _centres(plan: Plan, held_out: HeldOut) -> Array | None:
    if not isinstance(plan.replacement, Conditional):
        return None
    return plan.replacement.centres(np.asarray(plan.draws(held_out)))


def curves_of(plan: Plan, held_out: HeldOut, f: int) -> Curves:
    grid = plan.grids[f]
    if plan.replacement.per_row:
        raise ValueError("Curves need one grid for all rows. Use grid='weighted' or 'uniform'.")
    if len(grid.feature.columns) > 1:
        raise ValueError(f"Curves need one column, but {show(grid.feature.name)} is a group.")
    predictor = held_out.predictor
    values = pd.Index(grid.as_series(held_out.table)[0], name=grid.feature.name)
    limits.check_curve_size(held_out.table.n_rows, len(values), predictor.n_outputs)
    alone = Replacement([grid])
    result = sweep(replace(plan, replacement=alone, answers=("curve",), n_rows=None), held_out)
    classes = None if predictor.classes is None else predictor.classes.tolist()
    times = None if predictor.horizon is None else predictor.horizon.times.tolist()
    return Curves(values.name, values, result.answers["curve"].transpose(2, 0, 1), classes, times)
