"""Settle the `Question`: the only reader of the options `output` and `scale`."""

from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._data.rows import Rows
from cliqueml._models.calling.additive import additive_scale
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._models.resolving.loss import choose_loss
from cliqueml._note import option
from cliqueml._question import links
from cliqueml._question.losses import Loss
from cliqueml._question.options import Options
from cliqueml._question.question import Question, output_columns, output_labels
from cliqueml._question.tasks import Target
from cliqueml._typing import Scale

_TRIED_ROWS = 64


def resolve(held_out: HeldOut, options: Options, use_probabilities: bool = True) -> Question:
    """Settle what the values measure and what the effects follow, once the models are fitted."""
    predictor = held_out.predictor
    use_probabilities &= all(fold.predictor.has_probabilities for fold in held_out.folds)
    labelled = held_out.target is not None
    loss = choose_loss(options.loss, predictor.model, predictor, use_probabilities, labelled)
    followed = followed_output(predictor, predictor.quantiles, held_out.data, options)
    question = Question(predictor.task, loss, _choose_scale(held_out, loss), *followed)
    return _on_link_scale(held_out, question) if options.scale == "link" else question


def followed_output(
    outputs: Target | Predictor, quantiles: Any, data: Rows, options: Options
) -> tuple[list[Any], int | None, int | None]:
    """Give the names of all outputs, the column that the effects follow, and any that is taken from it."""
    if outputs.horizon is not None:
        if options.scale == "link":
            raise ValueError(f"{option('scale', 'link')} does not apply to survival. Remove it.")
        if options.output is not None:
            raise ValueError(
                "output does not apply to survival, whose effects follow the mean survival time. Remove it."
            )
        return outputs.horizon.times.tolist(), len(outputs.horizon.times) - 1, None
    labels = list(quantiles or output_labels(outputs.classes, data.y, outputs.n_outputs))
    return labels, *output_columns(options.output, labels, outputs.task.has_classes)


def _choose_scale(held_out: HeldOut, loss: Loss) -> Scale:
    """Give the most telling scale that all the folds' models have."""
    if not held_out.predictor.task.categorical:
        return "prediction" if held_out.predictor.horizon is None else "survival"
    if loss.uses_margins:
        if held_out.offset is not None:
            raise ValueError(
                f"offset does not work with {option('loss', 'hinge')}. Use {option('loss', 'log_loss')}."
            )
        if not all(_gives(held_out, fold, "margin") for fold in held_out.folds):
            raise ValueError(
                f"{option('loss', 'hinge')} needs a decision function with one column for each class, "
                f"which this model lacks. Use {option('loss', 'brier')}, 'log_loss' or 'zero_one'."
            )
        return "margin"
    if not loss.uses_labels:
        return "probability"
    if all(_gives(held_out, fold, "probability") for fold in held_out.folds):
        return "probability"
    return "margin" if all(_gives(held_out, fold, "margin") for fold in held_out.folds) else "label"


def _on_link_scale(held_out: HeldOut, question: Question) -> Question:
    """Follow the raw scores where all folds have them. Margins and plain numbers need no link."""
    if question.scale == "label":
        raise ValueError(
            f"{option('scale', 'link')} does not apply to a model that gives only labels. Remove it."
        )
    found = [
        additive_scale(fold.predictor, question.scale, held_out.table, fold.test_rows)
        for fold in held_out.folds
    ]
    names = {one.name for one in found}
    if question.scale != "probability":
        shift = held_out.folds[0].shift
        is_log = names == {"log"} or (shift is not None and shift.link is links.EXP)
        return replace(question, link="log" if is_log else None)
    is_pair = question.against is not None
    if names == {"softmax score"}:
        return replace(question, link="log-odds" if is_pair else "softmax score", has_raw=True)
    is_binary = question.task.has_classes and len(question.labels) == 2
    if names != {"log-odds"} or (is_pair and not is_binary):
        return replace(question, link="log-odds")
    chance = found[0].outputs(np.ones((1, 1 if is_binary else len(question.labels))))[0, -1]
    if np.isclose(chance, links.SIGMOID(np.ones(1))[0]):
        return replace(question, link="log-odds", has_raw=True)
    return replace(question, link="log-odds" if is_pair else "raw score", has_raw=not is_pair)


def _gives(held_out: HeldOut, fold: Fold, scale: Scale) -> bool:
    predictor = fold.predictor
    if scale == "probability" and not (predictor.has_probabilities and predictor.chooses_labels):
        return predictor.has_probabilities
    rows = fold.test_rows[:_TRIED_ROWS]
    build = predictor.builder(held_out.table.take(rows))
    try:
        with predictor.running():
            predictor.respond(build, rows, scale, False)
    except Exception:  # The loss needs labels only, so the run goes on without this method.
        return False
    return True
