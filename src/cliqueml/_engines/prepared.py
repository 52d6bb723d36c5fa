"""A fitted model that is ready to explain any rows. It runs on a thread or on a Dask worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cliqueml._engines.base import Block, Engine
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.offsets import Shift
from cliqueml._question.question import Question
from cliqueml._question.reducers import FIT_MEASURES, Outputs, reduce_outputs
from cliqueml._typing import Array

_OVERFLOW = "The loss overflowed. Rescale the target, or check the model's outputs."


@dataclass(frozen=True)
class Prepared:
    """One model with its grids and its engine. It holds none of the rows that it explains.

    If the effects follow the model's raw scores, they come from the same model prepared `on_link`.
    """

    predictor: Predictor
    replacement: Replacement
    question: Question
    shift: Shift | None
    engine: Engine
    on_link: "Prepared | None" = None

    @property
    def grids(self) -> list[Grid]:
        return self.replacement.grids

    def serves(self, predictor: Predictor, question: Question) -> bool:
        """Say whether the engine's outputs suit the same model under another loss or target."""
        own = _outputs_of(self.predictor, self.question)
        return not predictor.horizon and _outputs_of(predictor, question) == own

    def reduce(
        self, outputs: Outputs, block: Block, answers: Sequence[str], width: int | None = None
    ) -> dict[str, Array]:
        """`answers` names the reducers. `width` is their columns, if those are not the features."""
        truth = None if block.target is None else block.target.take(outputs.rows).truth()
        if self.shift is not None and block.offset is not None:
            outputs = self.shift.of_outputs(outputs, block.offset[outputs.rows])
        grids = self.grids if width is None else self.grids[:1] * width
        tracked = None
        if block.shares is not None:
            tracked = (self.replacement.kept, block.shares[outputs.rows])
        return reduce_outputs(outputs, truth, grids, self.question, answers, tracked)


def _outputs_of(predictor: Predictor, question: Question) -> tuple[Any, ...]:
    """Give all that an engine's outputs depend on, besides the model and the grids."""
    classes = None if predictor.classes is None else predictor.classes.tolist()
    task = (predictor.task, predictor.n_outputs, predictor.has_probabilities, classes)
    return (
        *task,
        question.scale,
        question.has_raw,
        question.loss.uses_labels,
        question.loss.is_squared,
    )


def explain_rows(
    prepared: Prepared, everything: Block, rows: Array, wanted: Sequence[str], shares: Array | None
) -> dict[str, Array]:
    """Evaluate ascending rows, and give each answer as ``(rows, ...)``, with the rows' "rarity".

    With the rows' `shares`, the answers of `WhatIf` come too. Effects on raw scores bring those "scores".
    """
    block = everything if len(rows) == len(everything.rows) else everything.take(rows)
    tracked = block if shares is None else replace(block, shares=shares)
    if prepared.on_link is None or "effects" not in wanted:
        return _answers(prepared, tracked, wanted)
    answers = _answers(prepared.on_link, tracked, ["effects"])
    answers["scores"] = answers.pop("prediction")
    if prepared.shift is not None and block.offset is not None:
        sign = 1 if prepared.question.column else -1
        answers["link_prediction"] += sign * (block.offset - prepared.shift.start)
    others = [name for name in wanted if name != "effects"]
    return (_answers(prepared, block, others) if others else {}) | {
        name: answer for name, answer in answers.items() if name not in FIT_MEASURES
    }


def _answers(prepared: Prepared, block: Block, wanted: Sequence[str]) -> dict[str, Array]:
    rows = block.rows
    answers = {"rarity": np.zeros(len(rows))}
    is_new = np.ones(len(rows), dtype=bool)
    with prepared.predictor.running():
        for outputs in prepared.engine.evaluate(block):
            answers["rarity"][outputs.rows] += outputs.rarity
            found = prepared.reduce(outputs, block, wanted)
            curves = found.pop("curves", None)
            if curves is not None and is_new[outputs.rows].all():  # A tie changes only labels.
                answers["curves"] = answers.get("curves", 0) + curves
                is_new[outputs.rows] = False
            for name, part in found.items():
                if name in wanted and not np.isfinite(part).all():
                    raise ValueError(_OVERFLOW)
                if name not in answers:
                    answers[name] = np.empty((len(rows), *part.shape[1:]))
                answers[name][outputs.rows] = part
    return answers
