"""A fitted model that is ready to explain any rows. It runs on a thread or on a Dask worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cliqueml._engines.base import Block, Engine
from cliqueml._engines.registry import ENGINES
from cliqueml._messages import Mismatch, OtherKind, TooSmall, Unsupported
from cliqueml._method.effects import Followed
from cliqueml._method.grids import Grid
from cliqueml._method.losses import Loss
from cliqueml._method.offsets import Shift
from cliqueml._method.reducers import FIT_MEASURES, Outputs, reduce_outputs
from cliqueml._method.replacements import Replacement
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.held_out import Fold
from cliqueml._typing import Array

_OVERFLOW = "The loss overflowed. Rescale the target, or check the model's outputs."


@dataclass(frozen=True)
class Prepared:
    """One model with its grids and its engine. It holds none of the rows that it explains.

    `failed` says why the engines before `engine_name` in the registry cannot run the model. If the
    effects follow the model's raw scores, they come from the same model prepared `on_link`.
    """

    predictor: Predictor
    replacement: Replacement
    loss: Loss
    followed: Followed
    shift: Shift | None
    engine: Engine
    engine_name: str
    failed: dict[str, Unsupported]
    on_link: "Prepared | None" = None

    @property
    def grids(self) -> list[Grid]:
        return self.replacement.grids

    @property
    def fallback(self) -> Unsupported | None:
        """Why no faster engine ran, in the words of the one that came nearest."""
        near = [reason for reason in self.failed.values() if not isinstance(reason, OtherKind)]
        near.sort(key=lambda reason: not isinstance(reason, Mismatch | TooSmall))
        return next(iter(near or (self.failed.values() if self.calls_model else [])), None)

    @property
    def calls_model(self) -> bool:
        """Whether every output is the model's own, so that there is nothing to check."""
        return ENGINES[self.engine_name].calls_model

    def failed_with(self, reason: Unsupported) -> dict[str, Unsupported]:
        return self.failed | {self.engine_name: reason}

    def reused(self, fold: Fold, loss: Loss, followed: Followed) -> Self | None:
        """Serve the same model with another loss or target, if the engine's outputs suit them."""
        own = _outputs_of(self.predictor, self.loss, self.followed)
        if fold.predictor.horizon or _outputs_of(fold.predictor, loss, followed) != own:
            return None
        return replace(self, loss=loss, followed=followed, shift=fold.shift)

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
        return reduce_outputs(outputs, truth, grids, self.loss, self.followed, answers, tracked)


def _outputs_of(predictor: Predictor, loss: Loss, followed: Followed) -> tuple[Any, ...]:
    """Give all that an engine's outputs depend on, besides the model and the grids."""
    classes = None if predictor.classes is None else predictor.classes.tolist()
    task = (predictor.task, predictor.n_outputs, predictor.has_probabilities, classes)
    return *task, followed.scale, followed.has_raw, loss.uses_labels, loss.is_squared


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
        sign = 1 if prepared.followed.column else -1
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
