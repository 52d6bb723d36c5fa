"""Linear models: a score moves by the feature's own term."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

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
from cliqueml._engines.exact.known import SUPPORT_VECTOR_MACHINES, members_of
from cliqueml._engines.exact.machines import read_machine
from cliqueml._messages import Unsupported
from cliqueml._method import links
from cliqueml._models.nesting import name_of
from cliqueml._typing import Array

_GLM_LINKS = {"IdentityLink": links.IDENTITY, "LogLink": links.EXP}


class Linear(Formula):
    """`weights` is ``(columns, scores)``."""

    def __init__(self, weights: Array, intercept: Any, head: Head) -> None:
        self.weights = weights
        self.n_scores = weights.shape[1]
        self.intercept = np.broadcast_to(np.ravel(intercept).astype(np.float64), self.n_scores)
        self.head = head
        self.used = np.asarray(weights.any(axis=1))
        self.bulk = float(np.abs(self.intercept).max())
        self.best_rows = max(256, 8192 // self.n_scores)

    def start(self, matrix: Array) -> tuple[Scores, Array]:
        raw = matrix @ self.weights + self.intercept
        return Scores(raw.copy()), raw

    def moved(self, state: Array, move: Move) -> Scores:
        return Scores(state + times(move.new - move.old, self.weights[move.columns]))


class ClosedForm:
    """The mean and the variance of a linear score's change, over each feature's shared grid.

    `grids` holds each feature's columns and their values ``(slots, columns)``, and `shares` the
    slots' weights. All is measured from the first slot, which keeps a constant column at exactly zero.
    """

    def __init__(
        self, weights: Array, grids: list[tuple[Array, Array]], shares: list[Array]
    ) -> None:
        self.columns = np.concatenate([columns for columns, _ in grids])
        self.origins = np.concatenate([values[0] for _, values in grids])
        self.centres = np.empty((weights.shape[1], len(grids), 1))
        self.variances = np.empty_like(self.centres)
        for f, (columns, values) in enumerate(grids):
            terms = times(values - values[0], weights[columns])
            centre = shares[f] @ terms
            self.centres[:, f, 0] = centre
            self.variances[:, f, 0] = shares[f] @ (terms - centre) ** 2
        starts = np.cumsum([0, *(len(columns) for columns, _ in grids)])
        places = np.arange(len(self.columns))
        #: For each score, ``(features, columns)``: a feature's own weights.
        self.slopes = [
            scipy.sparse.csr_array((own, places, starts), shape=(len(grids), len(places)))
            for own in np.ascontiguousarray(weights[self.columns].T)
        ]

    def add_quadratics(self, matrix: Array, square: Array, linear: Array, out: Array) -> None:
        """Add the mean of ``square · d² + linear · d`` to `out` ``(forms, features, rows)``.

        `square` and `linear` are ``(forms, rows, scores)``, and ``d`` is the change in a score.
        """
        offsets = matrix.T[self.columns]
        offsets -= self.origins[:, None]
        for k, slopes in enumerate(self.slopes):
            mean = self.centres[k] - slopes @ offsets
            for form, total in enumerate(out):
                if square[form, :, k].any():
                    total += (mean**2 + self.variances[k]) * square[form, :, k].copy()
                total += mean * linear[form, :, k].copy()


def read(model: Any, limits: Limits) -> Linear:
    members = [_read_one(member) for member in members_of(model)]
    if not name_of(model).startswith("MultiOutput"):
        return members[0]
    if any(member.n_scores > 1 or member.head.rank is not Head.rank for member in members):
        raise Unsupported("its outputs do not each have one plain linear score")
    if any(list(getattr(one, "classes_", [0, 1])) != [0, 1] for one in model.estimators_):
        raise Unsupported("some of its labels are not 0 and 1")
    weights = np.hstack([member.weights for member in members])
    intercept = [member.intercept for member in members]
    return Linear(weights, intercept, replace(members[0].head, margin=None))


def _read_one(model: Any) -> Linear:
    name = name_of(model)
    if name in SUPPORT_VECTOR_MACHINES:
        dual, intercepts, head = read_machine(model)
        return Linear(dense(model.support_vectors_.T @ dual), intercepts, head)
    if name == "KernelRidge":
        dual = dense(model.dual_coef_)
        return Linear(dense(model.X_fit_.T @ dual.reshape(len(dual), -1)), 0, Head())
    if name == "CoxnetSurvivalAnalysis":
        weights, offset = model._get_coef(None)
        return Linear(dense(weights)[:, None], -offset, Head())
    weights = np.ascontiguousarray(np.atleast_2d(dense(model.coef_)).T)
    intercept: Any = 0 if name == "CoxPHSurvivalAnalysis" else model.intercept_
    if hasattr(model, "classes_"):
        head = Head(_probabilities(model, weights.shape[1] == 1), links.IDENTITY)
    elif name in ("GammaRegressor", "PoissonRegressor", "TweedieRegressor"):
        head = Head(_GLM_LINKS.get(name_of(model._base_loss.link)))
    else:
        head = Head()
    return Linear(weights, intercept, head)


def _probabilities(model: Any, is_binary: bool) -> links.Link | None:
    if not hasattr(model, "predict_proba"):
        return None
    if name_of(model) == "SGDClassifier":
        if model.loss != "log_loss":
            return links.Link(_clipped) if is_binary and model.loss == "modified_huber" else None
        return links.Link(logistic) if is_binary else links.Link(_one_against_rest)
    scheme = getattr(model, "multi_class", "auto")  # Until scikit-learn 1.8.
    if is_binary:
        return links.sigmoid(2) if scheme == "multinomial" else links.Link(logistic)
    against_rest = scheme == "ovr" or model.solver == "liblinear"
    return links.Link(_one_against_rest) if against_rest else links.SOFTMAX


def _clipped(raw: Array) -> Array:
    return np.asarray((np.clip(raw, -1, 1) + 1) / 2)


def _one_against_rest(raw: Array) -> Array:
    shares = logistic(raw)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
