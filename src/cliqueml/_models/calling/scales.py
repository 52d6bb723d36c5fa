"""The scale on which a run's models give their predictions and effects."""

from functools import partial

import numpy as np

from cliqueml._method.losses import Loss
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._typing import Scale

_TRIED_ROWS = 64
NO_MARGINS = (
    "loss='hinge' needs a decision function with one column for each class, which this model "
    "lacks. Use loss='brier', 'log_loss' or 'zero_one'."
)


def choose_scale(held_out: HeldOut, loss: Loss) -> Scale:
    """Give the most telling scale that all the folds' models have."""
    if not held_out.predictor.task.categorical:
        return "prediction" if held_out.predictor.horizon is None else "survival"
    if loss.uses_margins:
        if held_out.offset is not None:
            raise ValueError("offset does not work with loss='hinge'. Use loss='log_loss'.")
        if not all(_gives(held_out, fold, "margin") for fold in held_out.folds):
            raise ValueError(NO_MARGINS)
        return "margin"
    if not loss.uses_labels:
        return "probability"
    if all(_gives(held_out, fold, "probability") for fold in held_out.folds):
        return "probability"
    return "margin" if all(_gives(held_out, fold, "margin") for fold in held_out.folds) else "label"


def _gives(held_out: HeldOut, fold: Fold, scale: Scale) -> bool:
    predictor = fold.predictor
    if scale == "probability" and not (predictor.has_probabilities and predictor.chooses_labels):
        return predictor.has_probabilities
    rows = fold.test_rows[:_TRIED_ROWS]
    staged = predictor.stage(held_out.table.take(rows))
    try:
        with predictor.running():
            predictor.respond(partial(staged.batch, np.arange(len(rows)), {}), rows, scale, False)
    except Exception:  # The loss needs labels only, so the run goes on without this method.
        return False
    return True
