"""What a model was trained to minimise, and what its predictions therefore mean."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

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
