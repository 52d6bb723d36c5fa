"""Links from a model's raw scores ``(rows, scores)`` to what its own prediction returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from cliqueml._typing import Array

#: A mean of leaf shares below this is rounding left over from a true zero.
_ROUNDING = 1e-13


class Curve(NamedTuple):
    """Says that a link's outputs move by `slopes`, as a named function of `gain` × the scores does."""

    name: str
    gain: float = 1.0
    slopes: tuple[float, ...] = (1.0,)


@dataclass(frozen=True)
class Link:
    """A linear link has `slopes`: how far each output of a score moves when that score does.

    A link of a single score may have an `inverse`, and then has a `name`. One that `bends` by a
    known curve can be applied inside a kernel.
    """

    function: Callable[[Array], Array]
    slopes: tuple[float, ...] | None = None
    inverse: Callable[[Array], Array] | None = None
    name: str = ""
    bends: Curve | None = None

    @property
    def curve(self) -> Curve | None:
        return self.bends if self.slopes is None else Curve("line", slopes=self.slopes)

    def __call__(self, raw: Array) -> Array:
        return self.function(raw)

    def inverted(self, outputs: Array) -> Array:
        assert self.inverse is not None
        with np.errstate(divide="ignore"):
            return self.inverse(outputs)

    def followed_by(self, function: Callable[[Array], Array]) -> Link:
        return Link(lambda raw: function(self(raw)))

    def times(self, factor: float) -> Link:
        """Multiply the outputs of a link that has an inverse."""
        return Link(
            lambda raw: factor * self(raw),
            inverse=lambda outputs: self.inverted(outputs / factor),
            name=self.name,
        )

    def with_first_class(self) -> Link:
        """Extend a link that gives only the probability of the second of two classes."""
        slopes = None if self.slopes is None else (-self.slopes[0], self.slopes[0])
        bends = self.bends and self.bends._replace(slopes=(-1.0, 1.0))
        both = self.followed_by(lambda second: np.hstack([1 - second, second]))
        return Link(both.function, slopes, bends=bends)


def _shares(raw: Array) -> Array:
    return np.where(raw < _ROUNDING, 0.0, np.where(raw > 1 - _ROUNDING, 1.0, raw))


def sigmoid(scale: float) -> Link:
    return Link(
        lambda raw: special.expit(scale * raw),
        inverse=lambda p: special.logit(p) / scale,
        name="logit",
        bends=Curve("sigmoid", scale),
    )


IDENTITY = Link(np.asarray, (1.0,), np.asarray, "identity")
#: Probabilities that the leaves hold directly.
SHARES = Link(_shares, slopes=(1.0,))
SIGMOID = Link(special.expit, None, special.logit, "logit", Curve("sigmoid"))
PROBIT = Link(special.ndtr, None, special.ndtri, "probit")
CLOGLOG = Link(
    lambda raw: -np.expm1(-np.exp(raw)), None, lambda p: np.log(-np.log1p(-p)), "cloglog"
)
SOFTMAX = Link(partial(special.softmax, axis=1), bends=Curve("softmax"))
EXP = Link(np.exp, None, np.log, "log", Curve("exp"))
RECIPROCAL = Link(np.reciprocal, None, np.reciprocal, "reciprocal")
SOFTPLUS = Link(partial(np.logaddexp, 0))
SIGNED_SQUARE = Link(lambda raw: raw * np.abs(raw))
#: The margins of two classes, from the score of the second.
TWO_MARGINS = Link(lambda raw: np.hstack([-raw, raw]), slopes=(-1.0, 1.0))
#: A label that hinges on the score's sign, so that rounding can change it.
SIGN = Link(lambda raw: (raw > 0).astype(np.float64))
#: The probability of the only class that a model saw.
CERTAIN = Link(lambda raw: np.ones((len(raw), 1)))
