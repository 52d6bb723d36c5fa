"""What the model should say of a changed row."""

from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from cliqueml._messages import listing, show
from cliqueml._models.calling.predictor import Predictor
from cliqueml._note import option
from cliqueml._question.losses import LOSSES
from cliqueml._question.options import Options
from cliqueml._question.question import Question, output_column
from cliqueml._typing import Array


def check_goal(to: Any, below: Any, above: Any) -> None:
    given = {"to": to, "below": below, "above": above}
    named = [name for name, value in given.items() if value is not None]
    if len(named) != 1:
        got = " and ".join(named) or "none"
        raise ValueError(
            f"Give one goal: {option('to')} a class, or {_either_bound()} a bound; got {got}."
        )
    bound = given[named[0]]
    if to is None and (
        isinstance(bound, bool) or not isinstance(bound, Real) or not isfinite(bound)
    ):
        raise TypeError(f"{named[0]} must be a number, and finite; got {show(bound)}.")


def goal_options(options: Options, predictor: Predictor, to: Any) -> Options:
    """Follow the response and, for a class, that class with the model's own choice."""
    options = replace(options, scale="response", pairs=None, grid="weighted")
    if to is None:
        return options
    if predictor.classes is None:
        raise ValueError(
            f"{option('to')} needs a classifier, but the task is {predictor.task.title}. Use {_either_bound()}."
        )
    classes = predictor.classes.tolist()
    try:
        label = classes[int(output_column(to, classes, has_classes=True) or 0)]
    except ValueError:
        raise ValueError(
            f"to must be one of the classes {listing(classes)}; got {show(to)}."
        ) from None
    return replace(options, output=label, loss=LOSSES["zero_one"])


@dataclass(frozen=True)
class Goal:
    """The `followed` output lies beyond a `bound`, on its `side` (1 or -1); or else is the chosen class."""

    followed: Question
    bound: float | None = None
    side: int = 1

    def __post_init__(self) -> None:
        least = 0 if self.followed.against is None else -1
        if self.followed.scale == "probability" and not least <= (self.bound or 0) <= 1:
            raise ValueError(
                f"The bound is for a chance, from {least} to 1, such as 0.3 for 30%; got {self.bound}."
            )

    def value(self, outputs: Array) -> Array:
        blend = self.followed.blend
        return np.asarray(outputs[:, self.followed.column] if blend is None else outputs @ blend)

    def judge(self, outputs: Array, decision: Array | None) -> tuple[Array, Array]:
        """Give each row's progress, which is higher nearer to the goal, and whether it meets it."""
        if self.bound is not None:
            progress = self.side * (self.value(outputs) - self.bound)
            return progress, progress > 0
        assert decision is not None
        assert self.followed.column is not None
        rivals = np.delete(outputs, self.followed.column, axis=1).max(axis=1)
        return self.value(outputs) - rivals, decision[:, self.followed.column] == 1


def _either_bound() -> str:
    return f"{option('below')} or {option('above')}"
