"""What a model was trained to minimise, and what its predictions therefore mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cliqueml._question.links import Link

Predicts = Literal["target", "rank", "risk", "time", "other"]


@dataclass(frozen=True)
class Objective:
    """`name` is the library's own word, and `loss` is ours, or None if we have no equal.

    `parameter` is Tweedie's power, the quantile, or several quantiles. `predicts` is "target"
    for predictions on the scale of y, "rank" for a ranker's scores, "risk" for a Cox model,
    "time" for an accelerated failure time model, and "other" for any further scale.
    """

    name: str
    loss: str | None
    parameter: float | tuple[float, ...] | None = None
    predicts: Predicts = "target"


#: An objective that the user gave as a function.
CUSTOM = Objective("custom", None)


def as_parameter(value: Any) -> float | tuple[float, ...]:
    """Read one number or several, also from text such as "0.5" or "[0.1, 0.9]"."""
    items = value.strip("[](), ").split(",") if isinstance(value, str) else np.ravel(value)
    numbers = tuple(float(item) for item in items)
    return numbers[0] if len(numbers) == 1 else numbers


@dataclass(frozen=True)
class Meaning:
    """A booster's objective in our terms. Without a `link`, its trees are not read.

    `setting` is the library's name for the loss's parameter, and its default.
    """

    loss: str | None = None
    link: Link | None = None
    predicts: Predicts = "target"
    setting: tuple[str, Any] | None = None


def read_objective(
    name: str, params: Any, known: Mapping[str, Meaning], read: Callable[..., Any] = as_parameter
) -> Objective:
    meaning = known.get(name, Meaning())
    given = params.get(*meaning.setting) if meaning.setting else None
    return Objective(name, meaning.loss, None if given is None else read(given), meaning.predicts)
