"""RBF kernels: the kernel is a product over columns, so each feature is one matrix product."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from cliqueml._engines.base import Setup
from cliqueml._engines.exact.formula import Formula, Head, Move, Scores, dense
from cliqueml._engines.exact.known import SUPPORT_VECTOR_MACHINES
from cliqueml._engines.exact.machines import read_machine
from cliqueml._messages import Unsupported
from cliqueml._models.nesting import name_of, package_of
from cliqueml._typing import Array

#: Taking a larger term out of an exponent would leave too few of its digits.
_FAR = 1e4
#: Below this exponent, a kernel is zero to any model, and slow to compute.
_FLOOR = -300.0
#: The most that the terms of a score may exceed the score, before rounding takes its ninth digit.
_MOST_CANCELLING = 1e7


class Kernel(Formula):
    """A score is ``intercept + Σ dual · exp(-|stretch · (x - centre)|²)`` over the `centres`."""

    def __init__(
        self, centres: Array, stretch: Any, dual: Array, intercept: Any, head: Head
    ) -> None:
        if not len(centres):
            raise Unsupported("it has no support vectors")
        self.origin = np.median(centres, axis=0)
        self.stretch = np.broadcast_to(stretch, self.origin.shape)
        self.centres = self._placed(centres, slice(None))
        self.dual = dual.reshape(len(centres), -1)
        self.intercept = intercept
        self.head = head
        self.used = self.stretch != 0
        self.n_scores = self.dual.shape[1]
        self.row_size = 5 * len(centres)
        self.slot_size = 2 * self.n_scores
        self.bulk = float(np.abs(self.dual).sum(axis=0).max())
        self.best_rows = int(np.clip(2**17 // len(centres), 128, 1024))
        (raw, _), _ = self.start(centres[:32])
        if self.bulk > _MOST_CANCELLING * np.abs(raw).max():
            raise Unsupported("its kernel weights cancel to rounding error; a larger alpha helps")

    def _placed(self, values: Array, columns: Any) -> Array:
        return np.asarray((values - self.origin[columns]) * self.stretch[columns])

    def start(self, matrix: Array) -> tuple[Scores, Any]:
        placed = self._placed(matrix, slice(None))
        distances = cdist(placed, self.centres, "sqeuclidean")
        raw = _exp(-distances) @ self.dual + self.intercept
        return (raw, None), (placed, distances, float(distances.max()), np.empty_like(distances))

    def moved(self, state: Any, move: Move) -> Scores:
        rest = self._without(state, move.columns)
        centres = self.centres[:, move.columns]
        raw = np.empty((len(move.slots), len(rest), self.n_scores))
        if move.slots.shape[1] == 1:
            factors = _exp(-_distances(self._placed(move.new[:, 0], move.columns), centres))
            for k, dual in enumerate(self.dual.T):
                raw[..., k] = (factors * dual) @ rest.T
        else:
            for m, new in enumerate(move.new):
                factors = _exp(-_distances(self._placed(new, move.columns), centres))
                factors *= rest
                raw[m] = factors @ self.dual
        return raw + self.intercept, None

    def _without(self, state: Any, columns: Array) -> Array:
        """Give the kernel ``(rows, centres)`` of the other columns. It is at most 1."""
        placed, distances, farthest, space = state
        own = _distances(placed[:, columns], self.centres[:, columns], space)
        if farthest > _FAR and not own.max() <= _FAR:
            others = [np.delete(points, columns, axis=1) for points in (placed, self.centres)]
            return _exp(-_distances(*others))
        own -= distances
        return _exp(own) if -farthest < _FLOOR else np.exp(own, out=own)


def _distances(points: Array, centres: Array, out: Array | None = None) -> Array:
    if points.shape[1] != 1:
        return np.asarray(cdist(points, centres, "sqeuclidean", out=out))
    offsets = np.subtract(points, centres.ravel(), out=out)
    return np.asarray(np.square(offsets, out=offsets))


def _exp(exponents: Array) -> Array:
    """Work in place."""
    np.maximum(exponents, _FLOOR, out=exponents)
    return np.asarray(np.exp(exponents, out=exponents))


def read(model: Any, setup: Setup) -> Kernel:
    if name_of(model) in SUPPORT_VECTOR_MACHINES:
        centres = dense(model.support_vectors_, setup.task_bytes)
        return Kernel(centres, np.sqrt(model._gamma), *read_machine(model))
    if name_of(model) == "KernelRidge":
        centres = dense(model.X_fit_, setup.task_bytes)
        gamma = 1 / centres.shape[1] if model.gamma is None else model.gamma
        return Kernel(centres, np.sqrt(gamma), dense(model.dual_coef_), 0.0, Head())
    constant, height, stretch = _read_covariance(model.kernel_)
    dual = dense(model.alpha_).reshape(len(model.alpha_), -1) * model._y_train_std
    intercept = constant * dual.sum(axis=0) + model._y_train_mean
    return Kernel(dense(model.X_train_), stretch, height * dual, intercept, Head())


def _read_covariance(kernel: Any) -> tuple[float, float, Any]:
    """Write a Gaussian process's kernel as ``constant + height · RBF``, and give that RBF's stretch."""
    name = type(kernel).__name__ if package_of(kernel) == "sklearn" else None
    if name == "RBF":
        return 0.0, 1.0, np.sqrt(0.5) / np.ravel(kernel.length_scale)
    if name == "ConstantKernel":
        return kernel.constant_value, 0.0, 0.0
    if name == "WhiteKernel":  # It adds nothing between new rows and training rows.
        return 0.0, 0.0, 0.0
    if name not in ("Sum", "Product"):
        raise Unsupported(f"its kernel holds {type(kernel).__name__}, which is not an RBF")
    first, second = sorted(map(_read_covariance, (kernel.k1, kernel.k2)), key=lambda k: k[1] != 0)
    if first[1]:
        raise Unsupported("its kernel holds more than one RBF")
    constant, height, stretch = second
    if name == "Sum":
        return first[0] + constant, height, stretch
    return first[0] * constant, first[0] * height, stretch
