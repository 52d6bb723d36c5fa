"""The scale on which a run's models give their predictions and effects."""

from dataclasses import replace
from functools import partial

import numpy as np

from cliqueml._method import links
from cliqueml._method.effects import Followed
from cliqueml._method.losses import Loss
from cliqueml._models.calling.additive import additive_scale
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


def on_link_scale(held_out: HeldOut, followed: Followed) -> Followed:
    """Follow the raw scores where all folds have them. Margins and plain numbers need no link."""
    if followed.scale == "label":
        raise ValueError(
            "scale='link' does not apply to a model that gives only labels. Remove it."
        )
    found = [
        additive_scale(fold.predictor, followed.scale, held_out.table, fold.test_rows)
        for fold in held_out.folds
    ]
    names = {one.name for one in found}
    if followed.scale != "probability":
        shift = held_out.folds[0].shift
        is_log = names == {"log"} or (shift is not None and shift.link is links.EXP)
        return replace(followed, link="log" if is_log else None)
    is_pair = followed.against is not None
    if names == {"softmax score"}:
        return replace(followed, link="log-odds" if is_pair else "softmax score", has_raw=True)
    is_binary = followed.has_classes and len(followed.labels) == 2
    if names != {"log-odds"} or (is_pair and not is_binary):
        return replace(followed, link="log-odds")
    chance = found[0].outputs(np.ones((1, 1 if is_binary else len(followed.labels))))[0, -1]
    if np.isclose(chance, links.SIGMOID(np.ones(1))[0]):
        return replace(followed, link="log-odds", has_raw=True)
    return replace(followed, link="log-odds" if is_pair else "raw score", has_raw=not is_pair)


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
