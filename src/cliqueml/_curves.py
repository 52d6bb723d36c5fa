"""From a plan to the `Curves` of one of its features."""

from dataclasses import replace

from cliqueml._messages import show
from cliqueml._models.held_out import HeldOut
from cliqueml._result.curves import Curves
from cliqueml._run import limits
from cliqueml._run.plan import Plan
from cliqueml._run.sweep import sweep


def curves_of(plan: Plan, held_out: HeldOut, f: int) -> Curves:
    grid = plan.grids[f]
    if plan.replacement.per_row:
        raise ValueError("Curves need one grid for all rows. Use grid='quantile' or 'uniform'.")
    if len(grid.feature.columns) > 1:
        raise ValueError(f"Curves need one column, but {show(grid.feature.name)} is a group.")
    predictor = held_out.predictor
    values = grid.as_index(held_out.table)
    limits.check_curve_size(held_out.table.n_rows, len(values), predictor.n_outputs)
    alone = plan.replacement.shared([grid])
    result = sweep(replace(plan, replacement=alone, answers=("curve",), n_rows=None), held_out)
    classes = None if predictor.classes is None else predictor.classes.tolist()
    times = None if predictor.horizon is None else predictor.horizon.times.tolist()
    return Curves(values.name, values, result.answers["curve"].transpose(2, 0, 1), classes, times)
