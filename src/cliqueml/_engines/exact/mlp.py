"""Multi-layer perceptrons: the first layer moves by the feature's own rows of weights."""

from typing import Any

import numpy as np

from cliqueml._engines.exact.formula import (
    Formula,
    Head,
    Limits,
    Move,
    Scores,
    dense,
    logistic,
    times,
)
from cliqueml._messages import Unsupported, show
from cliqueml._method import links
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
    """Each of the `layers` is weights ``(inputs, units)`` and biases."""

    def __init__(self, layers: list[tuple[Array, Array]], activation: str, head: Head) -> None:
        self.layers = layers
        self.activation = activation
        self.head = head
        self.used = np.asarray(layers[0][0].any(axis=1))
        self.n_scores = len(layers[-1][1])
        widest = max(len(biases) for _, biases in layers)
        self.row_size = 6 * widest
        self.best_rows = int(np.clip(2**16 // widest, 64, 1024))

    def _finish(self, sums: Array, first: int) -> Array:
        """Go from the sums that enter layer `first`, which are overwritten, to the raw scores."""
        for weights, biases in self.layers[first:]:
            sums = _ACTIVATIONS[self.activation](sums, out=sums) @ weights
            sums += biases
        return sums

    def start(self, matrix: Array) -> tuple[Scores, Array]:
        weights, biases = self.layers[0]
        sums = matrix @ weights + biases
        return Scores(self._finish(sums.copy(), 1)), sums

    def moved(self, state: Array, move: Move) -> Scores:
        weights = self.layers[0][0][move.columns]
        rest = state - times(move.old, weights)
        space = np.empty_like(rest)
        raw = np.empty((len(move.slots), len(rest), self.n_scores))
        if self.activation != "relu" or len(self.layers) == 1 or move.slots.shape[1] > 1:
            for m, new in enumerate(move.new):
                raw[m] = self._finish(np.add(rest, times(new, weights), out=space), 1)
            return Scores(raw)
        # relu(rest + term) = max(rest, -term) + term, and the last term joins the next biases.
        terms = times(move.new[:, 0], weights)
        following, biases = self.layers[1]
        for m, (floor, shift) in enumerate(zip(-terms, terms @ following + biases, strict=True)):
            space[:] = floor  # A maximum is slower when it broadcasts.
            raw[m] = self._finish(np.maximum(rest, space, out=space) @ following + shift, 2)
        return Scores(raw)


def read(model: Any, limits: Limits) -> Network:
    for name, known in ((model.activation, _ACTIVATIONS), (model.out_activation_, _OUTPUTS)):
        if name not in known:
            raise Unsupported(f"the activation {show(name)} is not known")
    layers = [(dense(w), dense(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]
    return Network(layers, model.activation, Head(_OUTPUTS[model.out_activation_]))
