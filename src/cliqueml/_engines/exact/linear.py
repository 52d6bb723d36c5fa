"""Linear models: a score moves by the feature's own term."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from cliqueml._engines.base import Setup
from cliqueml._engines.exact.formula import Formula, Head, Move, Scores, dense, logistic, times
from cliqueml._engines.exact.known import SUPPORT_VECTOR_MACHINES, members_of
from cliqueml._engines.exact.machines import read_machine
from cliqueml._grids.kept import Recorder, Trace
from cliqueml._messages import Unsupported
from cliqueml._models.nesting import name_of
from cliqueml._question import links
from cliqueml._typing import Array

_GLM_LINKS = {"IdentityLink": links.IDENTITY, "LogLink": links.EXP}
LOGISTIC = links.Link(logistic)
#: Within this, a term's exponential can neither overflow nor make up for a factor that did.
_LARGEST_TERM = 300.0
#: This many changed probabilities fit in the processor's cache.
_PIECE = 2**16
#: Each feature's columns, and their values ``(slots, columns)``.
Grids = list[tuple[Array, Array]]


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
        return (raw.copy(), None), raw

    def moved(self, state: Array, move: Move) -> Scores:
        return state + times(move.new - move.old, self.weights[move.columns]), None


class ClosedForm:
    """The mean and the variance of a linear score's change, over each feature's shared grid.

    `shares` holds the slots' weights. Measuring from the first slot keeps a constant column at zero.
    """

    def __init__(self, weights: Array, grids: Grids, shares: list[Array]) -> None:
        self.columns = np.concatenate([columns for columns, _ in grids])
        self.origins = np.concatenate([values[0] for _, values in grids])
        self.centres = np.empty((weights.shape[1], len(grids)))
        self.variances = np.empty_like(self.centres)
        #: For each feature, ``(slots, scores)``.
        self.terms = [times(values - values[0], weights[columns]) for columns, values in grids]
        for f, terms in enumerate(self.terms):
            self.centres[:, f] = shares[f] @ terms
            self.variances[:, f] = shares[f] @ (terms - self.centres[:, f]) ** 2
        starts = np.cumsum([0, *(len(columns) for columns, _ in grids)])
        places = np.arange(len(self.columns))
        #: For each score, ``(features, columns)``: a feature's own weights.
        self.slopes = [
            scipy.sparse.csr_array((own, places, starts), shape=(len(grids), len(places)))
            for own in np.ascontiguousarray(weights[self.columns].T)
        ]
        #: Whether the features are the model's columns, one each and in order.
        self.is_direct = [own.tolist() for own, _ in grids] == [[j] for j in range(len(weights))]

    def sum_quadratics(
        self, matrix: Array, raw: Array, square: Array, linear: Array, recorder: Recorder | None
    ) -> Array:
        """Give the mean of ``square · d² + linear · d`` as ``(forms, rows, features)``.

        `square` and `linear` are ``(forms, rows, scores)``, and ``d`` is the change in an output.
        """
        sums = np.empty((len(square), len(matrix), self.centres.shape[1]))
        offsets = (matrix if self.is_direct else matrix.T[self.columns].T) - self.origins
        for k, slopes in enumerate(self.slopes):
            terms = offsets * slopes.data if self.is_direct else (slopes @ offsets.T).T.copy()
            mean, mean_square = self._moments(k, terms, raw[:, k], recorder)
            for form, total in enumerate(sums):
                if k == 0:
                    np.multiply(mean, linear[form, :, :1], out=total)
                else:
                    total += mean * linear[form, :, k, None]
                if square[form, :, k].any():
                    total += mean_square * square[form, :, k, None]
        return sums

    def _moments(
        self, k: int, terms: Array, raw: Array, recorder: Recorder | None
    ) -> tuple[Array, Array]:
        """Give the change's mean and mean square. The rows' own `terms` may be overwritten."""
        mean = np.subtract(self.centres[k], terms, out=terms)
        mean_square = np.square(mean)
        mean_square += self.variances[k]
        return mean, mean_square

    def trace(self, recorder: Recorder) -> Trace:
        """A step moves every row alike, so nothing needs recording."""
        terms = np.concatenate(self.terms)
        steps = recorder.kept.steps_of(terms, recorder.kept.slots)
        return Trace(steps[:, :, None], terms * recorder.shares.sum(), recorder.slopes)


class LogisticForm(ClosedForm):
    """The same for one probability, which is ``1 / (1 + the slot's factor · the row's factor)``."""

    def __init__(self, weights: Array, grids: Grids, shares: list[Array]) -> None:
        super().__init__(weights, grids, shares)
        self.shares = shares
        self.is_safe = all(np.abs(own).max() <= _LARGEST_TERM for own in self.terms)
        #: ``(slots, 2)``: ones beside the factors, so that one matrix product also adds the 1.
        self.factors = [np.exp(own * [0, -1]) for own in self.terms if self.is_safe]

    def _moments(
        self, k: int, terms: Array, raw: Array, recorder: Recorder | None
    ) -> tuple[Array, Array]:
        mean, mean_square = np.zeros((2, *terms.T.shape))
        own = logistic(raw)
        of_rows = np.ones((2, len(raw)))
        step = max(1, _PIECE // len(raw))
        with np.errstate(all="ignore"):
            for f, of_slots in enumerate(self.factors):
                np.exp(terms[:, f] - raw, out=of_rows[1])
                for first in range(0, len(of_slots), step):
                    shares = self.shares[f][first : first + step]
                    change = of_slots[first : first + step] @ of_rows
                    np.reciprocal(change, out=change)
                    change -= own
                    if recorder:
                        recorder.record(f, first, change[:, :, None])
                    mean[f] += shares @ change
                    mean_square[f] += shares @ np.square(change, out=change)
        return mean.T.copy(), mean_square.T.copy()

    def trace(self, recorder: Recorder) -> Trace:
        return recorder.trace


def read(model: Any, setup: Setup) -> Linear:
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
        return LOGISTIC if is_binary else links.Link(_one_against_rest)
    scheme = getattr(model, "multi_class", "auto")  # Until scikit-learn 1.8.
    if is_binary:
        return links.sigmoid(2) if scheme == "multinomial" else LOGISTIC
    against_rest = scheme == "ovr" or model.solver == "liblinear"
    return links.Link(_one_against_rest) if against_rest else links.SOFTMAX


def _clipped(raw: Array) -> Array:
    return np.asarray((np.clip(raw, -1, 1) + 1) / 2)


def _one_against_rest(raw: Array) -> Array:
    shares = logistic(raw)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
