"""Multi-layer perceptrons: the first layer moves by the feature's own rows of weights."""

from typing import Any

import numpy as np

from cliqueml._engines.base import Setup
from cliqueml._engines.exact.formula import Formula, Head, Move, Scores, dense, logistic, times
from cliqueml._models.reading.ensemble import check_known, look_up
from cliqueml._question import links
from cliqueml._typing import Array


def _relu(values: Array, out: Array) -> Array:
    return np.asarray(np.maximum(values, np.zeros(values.shape[-1]), out=out))


_ACTIVATIONS: dict[str, Any] = {
    "identity": np.positive,
    "logistic": logistic,
    "relu": _relu,
    "tanh": np.tanh,
}
_OUTPUTS = {
    "exp": links.EXP,
    "identity": links.IDENTITY,
    "logistic": links.Link(logistic),
    "softmax": links.SOFTMAX,
}


class Network(Formula):
    """Each of the `layers` is weights ``(inputs, units)`` and biases. The job has `n_changes` rows."""

    def __init__(
        self, layers: list[tuple[Array, Array]], activation: str, head: Head, n_changes: float
    ) -> None:
        self.layers = layers
        self.activation = activation
        self.head = head
        self.used = np.asarray(layers[0][0].any(axis=1))
        self.n_scores = len(layers[-1][1])
        widest = max(len(biases) for _, biases in layers)
        self.row_size = 6 * widest
        self.best_rows = int(np.clip(2**16 // widest, 64, 1024))
        #: With more units after the first layer, a matrix product beats the compiled sum.
        self.sum_maxima = None
        if activation == "relu" and len(layers) == 2 and self.n_scores == 1:
            from cliqueml._engines.exact import rectified  # Loads Numba.

            if rectified.is_worth_compiling(n_changes * widest):
                self.sum_maxima = rectified.sum_maxima

    def _finish(self, sums: Array, first: int) -> Array:
        """Go from the sums that enter layer `first`, which are overwritten, to the raw scores."""
        for weights, biases in self.layers[first:]:
            sums = _ACTIVATIONS[self.activation](sums, out=sums) @ weights
            sums += biases
        return sums

    def start(self, matrix: Array) -> tuple[Scores, Array]:
        weights, biases = self.layers[0]
        sums = matrix @ weights + biases
        state = np.asfortranarray(sums) if self.sum_maxima else sums
        return (self._finish(sums.copy(), 1), None), state

    def moved(self, state: Array, move: Move) -> Scores:
        weights = self.layers[0][0][move.columns]
        if self.activation == "relu" and len(self.layers) > 1 and move.slots.shape[1] == 1:
            return self._rectified(state, move.old, move.new[:, 0], weights), None
        rest = np.subtract(state, times(move.old, weights), order="C")
        space = np.empty_like(rest)
        raw = np.empty((len(move.slots), len(rest), self.n_scores))
        for m, new in enumerate(move.new):
            raw[m] = self._finish(np.add(rest, times(new, weights), out=space), 1)
        return raw, None

    def _rectified(self, state: Array, old: Array, new: Array, weights: Array) -> Array:
        """Move all rows to each of the `new` values ``(M, columns)``.

        ``relu(rest + term) = max(rest, -term) + term``, and the last term joins the next biases.
        """
        terms = times(new, weights)
        following, biases = self.layers[1]
        shifts = terms @ following + biases
        if self.sum_maxima:
            rest = state.T - times(weights.T, old.T)
            return np.asarray((self.sum_maxima(rest, -terms, following[:, 0]) + shifts)[..., None])
        rest = state - times(old, weights)
        space = np.empty_like(rest)
        raw = np.empty((len(new), len(rest), self.n_scores))
        for m, (floor, shift) in enumerate(zip(-terms, shifts, strict=True)):
            space[:] = floor  # A maximum is slower when it broadcasts.
            raw[m] = self._finish(np.maximum(rest, space, out=space) @ following + shift, 2)
        return raw


def read(model: Any, setup: Setup) -> Network:
    check_known("activation", [model.activation], _ACTIVATIONS)
    head = Head(look_up("activation", model.out_activation_, _OUTPUTS))
    layers = [(dense(w), dense(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]
    return Network(layers, model.activation, head, setup.n_rows * setup.n_slots)
