"""Nearest neighbours: each distance moves by the feature's own term."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from cliqueml._engines.base import Setup
from cliqueml._engines.compiler import require
from cliqueml._engines.exact import nearest
from cliqueml._engines.exact.formula import Formula, Head, Move, Scores, dense, highest
from cliqueml._messages import Unsupported, show
from cliqueml._models.nesting import name_of
from cliqueml._typing import Array

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
#: A row's own nearest points, beyond its neighbours, that are tried first to set a tight bound.
_SEEDS = 16
#: Rounding errors that may pile up in one distance.
_PILED = 64
#: A distance below this share of its terms has too few digits to serve as a weight.
_TOUCHING = 1e-6
#: About how many seconds the model's predict takes for one row, and beyond that for each point.
_SECONDS_A_ROW = 5e-6
_SECONDS_A_POINT = 1e-8
#: About how many seconds it takes to compile the search.
_TO_COMPILE = 3.0


class Neighbors(Formula):
    """Distances are sums of powers, without the root. `targets` is ``(points, scores)``."""

    def __init__(
        self, points: Array, targets: Array, k: int, squared: bool, weighted: bool
    ) -> None:
        self.points = np.ascontiguousarray(points)
        self.targets = np.ascontiguousarray(targets)
        self.k = k
        self.squared = squared
        self.weighted = weighted
        self.head = Head(rank=highest if weighted else _by_count)
        self.used = np.ones(points.shape[1], dtype=bool)
        self.n_scores = targets.shape[1]
        self.row_size = 2 * len(points)
        self.best_rows = int(np.clip(2**20 // len(points), 64, 1024))
        self.largest = self._size(points).max()

    def _size(self, values: Array) -> Array:
        """Give the distance from the origin, in proportion to which the model's own are rounded."""
        return np.asarray((np.square(values) if self.squared else np.abs(values)).sum(axis=-1))

    def start(self, matrix: Array) -> tuple[Scores, Any]:
        distances = cdist(matrix, self.points, "sqeuclidean" if self.squared else "cityblock")
        if not np.isfinite(distances.max()):
            raise Unsupported("some distances overflow")
        n_seeds = min(self.k + _SEEDS, len(self.points))
        seeds = np.argpartition(distances, n_seeds - 1, axis=1)[:, :n_seeds].copy()
        state = distances, seeds, self._size(matrix) + self.largest
        nothing = Move(np.empty(0, np.intp), matrix[:, :0], np.empty((1, 0)), np.zeros((1, 1), int))
        raw, unsure = self.moved(state, nothing)
        assert unsure is not None
        return (raw[0], unsure[0]), state

    def moved(self, state: Any, move: Move) -> Scores:
        distances, seeds, size = state
        new = move.new
        size = size + self._size(new)
        raw = np.zeros((len(distances), len(new), self.n_scores))
        gap, closest = np.empty((2, *raw.shape[:2]))
        query = nearest.Query(
            distances,
            seeds,
            np.ascontiguousarray(self.points[:, move.columns].T),
            move.old.copy(),  # A frame's read-only view would be compiled for anew.
            np.ascontiguousarray(new.transpose(1, 2, 0)),
            self.targets,
            self.k,
            self.squared,
            self.weighted,
            mask=2 ** len(self.points).bit_length() - 1,
        )
        nearest.search(query, raw, gap, closest)
        # The search gives up a distance's last bits to the point's number.
        blur = _PILED * self.precision + 16 * len(self.points) * np.finfo(np.float64).eps
        unsure = ~(blur * size < gap.T)
        if self.weighted:
            unsure |= _TOUCHING * size >= closest.T
        return np.ascontiguousarray(raw.transpose(1, 0, 2)), unsure


def _by_count(raw: Array, tolerance: float) -> tuple[Array, Array]:
    """Counts are exact, and the model takes the first of equals."""
    return raw, np.zeros(len(raw), dtype=bool)


def read(model: Any, setup: Setup) -> Neighbors:
    metric = name_of(model.effective_metric_)
    if callable(model.effective_metric_) or metric not in _POWERS or model.metric_params:
        raise Unsupported(f"its metric is {show(metric)}, not plain Euclidean or Manhattan")
    if model.weights not in (None, "uniform", "distance"):
        raise Unsupported("its weights are a function")
    if model.n_neighbors > model.n_samples_fit_:
        raise Unsupported("it has fewer training rows than neighbours")
    points = dense(model._fit_X, setup.task_bytes)
    if not hasattr(model, "classes_"):
        targets = dense(model._y).reshape(len(points), -1)
    elif model.outputs_2d_:
        raise Unsupported("it has several labels for each row")
    else:
        targets = (model._y[:, None] == np.arange(len(model.classes_))).astype(np.float64)
    seconds = setup.n_rows * setup.n_slots * (_SECONDS_A_ROW + len(points) * _SECONDS_A_POINT)
    require([nearest.search], seconds, _TO_COMPILE, setup.n_models)
    is_weighted = model.weights == "distance"
    return Neighbors(points, targets, int(model.n_neighbors), _POWERS[metric] == 2, is_weighted)
