"""From a sweep to the result of an `Explanation`, or to `Curves`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.directions.stability import steady_effects
from cliqueml._answers.notes.registry import find_notes
from cliqueml._answers.pairs.search import PairResult, explain_pairs, why_skipped
from cliqueml._answers.significance.draws import Draws, find_draws
from cliqueml._answers.significance.evidence import usual_tests
from cliqueml._answers.summary import diagnostics
from cliqueml._answers.summary.class_weights import (
    given_weights,
    measured_weights,
    reweighted,
    row_weights,
)
from cliqueml._api.curves import Curves
from cliqueml._grids.replacements import Conditional, Replacement
from cliqueml._messages import WARNS_OF_NOTES, CliqueWarning, show
from cliqueml._models.held_out import HeldOut
from cliqueml._question.tasks import ANOMALY
from cliqueml._result.mean_curves import MeanCurves
from cliqueml._result.result import Result
from cliqueml._result.run import Run
from cliqueml._sweep import limits, shapley
from cliqueml._sweep.shapley import Split
from cliqueml._sweep.sweeper import Answers, Sweeper
from cliqueml._typing import Array


def explained(
    sweeper: Sweeper,
    held_out: HeldOut,
    checked: str | None = None,
    class_counts: Array | None = None,
    for_sets: tuple[Sweeper, str | None] | None = None,
    split: Callable[[Answers], Split | None] = shapley.split,
) -> Result:
    """Sweep the rows, and give the whole result. Each caution is a warning to the entry point's caller.

    `checked` is as in `Sweeper.sweep`. `class_counts` are those of a whole stream, for its sample.
    `for_sets` is a ready sweeper of the tied columns, with its own `checked`. `split` gives any Shapley values.
    """
    options = sweeper.options
    by_class = given_weights(
        options.class_weight, held_out.target, held_out.data.weights, class_counts
    )
    weights = row_weights(held_out, by_class)
    if options.stability:  # Every fold's model will meet every row.
        sweeper = replace(sweeper, n_rows=held_out.table.n_rows * len(held_out.folds))
    answers = sweeper.sweep(held_out, weights=weights, checked=checked)
    draws = find_draws(answers)
    if options.class_weight == "auto" and (by_class := measured_weights(answers, draws.groups)):
        unmeasured, weights = weights, row_weights(held_out, by_class)
        answers = reweighted(answers, unmeasured, weights)
    result = _result(answers, draws, weights, by_class)
    for note in result.notes if WARNS_OF_NOTES.get() else ():
        if note.is_caution:
            warnings.warn(str(note), CliqueWarning, stacklevel=3)
    if options.pairs is not None and not result.run.pairs_skipped:
        result = replace(result, pairs=_of_pairs(result, explain_pairs(answers, weights)))
    if options.stability:
        result = replace(result, firm=_firm(result, answers))
    if found := split(answers):
        result = replace(result, **found.fields, run=replace(result.run, **found.splitter.record))
    if tied := answers.sweeper.for_sets():
        tied, checked = for_sets or (tied, None)
        sets = tied.sweep(held_out, weights=weights, checked=checked)
        result = replace(result, of_sets=_of_sets(result, sets, weights))
    return result


def _of_sets(result: Result, answers: Answers, weights: Array) -> dict[str, Any]:
    tested = None if result.adjusted is None else find_draws(answers).tested
    sets = replace(result, **_of_features(answers, weights), adjusted=tested, firm=None)
    if result.firm is not None:
        sets = replace(sets, firm=_firm(sets, answers))
    return sets.own_fields()


def _of_features(answers: Answers, weights: Array) -> dict[str, Any]:
    """Give the fields of a result that come straight from the sweep of its features."""
    names = answers.held_out.table.names
    features = [grid.feature for grid in answers.sweeper.grids]
    return {
        "columns": {one.name: [names[j] for j in one.columns] for one in features},
        "values": answers.values,
        "effects": answers.effects,
        "stderr": answers.stderr,
        "changes": answers.changes,
        "curves": _mean_curves(answers, weights),
        "centres": _centres(answers),
    }


def _firm(result: Result, answers: Answers) -> Array:
    """Mark the steady effects of the significant features."""
    tests = usual_tests(result)
    is_real: Any = result.task is ANOMALY  # A detector has no target that a feature could fail.
    if tests is not None:
        is_real = tests.selected.reindex(result.names).to_numpy()
    return np.asarray(steady_effects(answers) & is_real)


def _result(
    answers: Answers, draws: Draws, weights: Array, by_class: dict[Any, float] | None
) -> Result:
    """Join a sweep to the caller's data."""
    sweeper = answers.sweeper
    question = sweeper.question
    held_out = answers.held_out
    data = held_out.data
    names = held_out.table.names
    table = data.table if data.table.named else held_out.table  # An array takes the model's names.
    if table.library == "sparse":  # Keep only what was explained, since it becomes dense.
        table = table.select(sorted({j for grid in sweeper.grids for j in grid.feature.columns}))
    frame = table.to_pandas()
    used = set(names)
    run = Run(
        **diagnostics.describe(sweeper, held_out),
        **diagnostics.assess(answers, weights, by_class),
        grid_digest=sweeper.replacement.grid_digest,
        outputs=question.labels,
        output=question.label,
        scale=question.scale,
        unused_columns=[name for name in table.names if name not in used],
        additive_scale=question.link,
        pairs_skipped=why_skipped(answers),
    )
    is_flat = question.scale == "prediction" and answers.prediction.shape[1] == 1
    return Result(
        **_of_features(answers, weights),
        predictions=answers.prediction[:, 0] if is_flat else answers.prediction,
        link_predictions=answers.link_prediction,
        baseline_loss=answers.baseline_loss,
        fold=answers.fold,
        weights=None if data.weights is None else data.weights.copy(),
        groups=None if draws.groups is None else pd.factorize(draws.groups)[0],
        adjusted=draws.tested,
        data=frame,
        target=None if data.y is None else data.y.set_axis(frame.index),
        library=data.table.library,
        engine=sweeper.engine,
        run=run,
        notes=(*find_notes(answers, run), *filter(None, [draws.note])),
    )


def _of_pairs(result: Result, found: PairResult) -> Result:
    names = list(result.columns)
    pairs = [(names[j], names[k]) for j, k in found.pairs]
    has_scores = found.test == "score"
    run = replace(
        result.run,
        pairs_tried=found.n_tried,
        additive_scale=found.scale,
        pair_test=found.test,
        tested_rows=found.n_tested if found.n_tested < len(result.scored) else None,
        pair_inflation=found.inflation.tolist() if has_scores else None,
        pair_priors=found.priors.tolist() if has_scores else None,
        fallback=result.run.fallback if found.fallback is None else str(found.fallback),
    )
    return replace(
        result,
        fold=np.where(np.isnan(found.answers["values"][:, 0]), -1, result.fold),
        values=found.answers["values"],
        effects=found.answers["effects"],
        adjusted=found.answers["adjusted"],
        stderr=found.stderr,
        columns={pair: [*result.columns[pair[0]], *result.columns[pair[1]]] for pair in pairs},
        members={name: result.columns[name] for pair in pairs for name in pair},
        engine=found.engine,
        run=run,
        notes=(),
        changes=None,
        curves=None,
    )


def _mean_curves(answers: Answers, weights: Array) -> MeanCurves | None:
    if answers.curves is None:
        return None
    heights = answers.curves / (weights[answers.scored].sum() or 1)
    return MeanCurves.of_grids(answers.sweeper.grids, answers.sweeper.replacement.kept, heights)


def _centres(answers: Answers) -> Array | None:
    replacement = answers.sweeper.replacement
    if not isinstance(replacement, Conditional):
        return None
    return replacement.centres(np.asarray(answers.block.draws))


def curves_of(sweeper: Sweeper, held_out: HeldOut, f: int) -> Curves:
    grid = sweeper.grids[f]
    if sweeper.replacement.per_row:
        raise ValueError("Curves need one grid for all rows. Use grid='weighted' or 'uniform'.")
    if len(grid.feature.columns) > 1:
        raise ValueError(f"Curves need one column, but {show(grid.feature.name)} is a group.")
    predictor = held_out.predictor
    values = pd.Index(grid.as_series(held_out.table)[0], name=grid.feature.name)
    limits.check_curve_size(held_out.table.n_rows, len(values), predictor.n_outputs)
    alone = replace(sweeper.with_grids(Replacement([grid])), n_rows=None, failed={})
    ice = alone.sweep(held_out, ["curve"]).reduced["curve"].transpose(2, 0, 1)
    classes = None if predictor.classes is None else predictor.classes.tolist()
    times = None if predictor.horizon is None else predictor.horizon.times.tolist()
    return Curves(values.name, values, ice, classes, times)
