"""Bagged models, where each row is scored by the members that never saw it."""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import check_array, get_tags

from cliqueml._models.calling.estimators import positive_shares
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.nesting import final_step, parts_of
from cliqueml._note import option
from cliqueml._question.tasks import Task
from cliqueml._typing import Array

FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
BAGGING = (ensemble.BaggingRegressor, ensemble.BaggingClassifier)


def has_categories(model: Any) -> bool:
    """Say whether a fitted tree or forest encodes categorical columns itself."""
    return getattr(model, "is_categorical_", None) is not None


def check_out_of_bag(estimator: Any, has_groups: bool) -> None:
    """Refuse, before any fit, whatever would let a row's own target reach its score."""
    _, final = final_step(estimator)
    if has_groups:
        raise ValueError(
            f"{option('cv', 'oob')} cannot keep groups together, because each tree draws single rows. "
            f"With groups, use a number of folds such as {option('cv', 5)}."
        )
    if type(final) not in FORESTS + BAGGING:
        raise ValueError(
            f"{option('cv', 'oob')} needs a scikit-learn random forest, extra trees or bagging model; got "
            f"{type(final).__name__}. Use a number of folds such as {option('cv', 5)}."
        )
    if not final.bootstrap:
        raise ValueError(
            f"{option('cv', 'oob')} needs bootstrap=True, but this {type(final).__name__} trains every "
            f"tree on all rows. Set bootstrap=True, or use {option('cv', 5)}."
        )
    inside = {id(part) for part in parts_of(final)}
    for part in parts_of(estimator):
        if id(part) not in inside and not isinstance(part, Pipeline) and _learns_from_y(part):
            raise ValueError(
                f"{option('cv', 'oob')} fits the pipeline once on all rows, so its {type(part).__name__} "
                f"would see each row's own target. Use a number of folds such as {option('cv', 5)}."
            )


def _learns_from_y(step: Any) -> bool:
    if isinstance(step, TargetEncoder) or hasattr(step, "predict"):
        return True
    return hasattr(step, "__sklearn_tags__") and bool(get_tags(step).target_tags.required)


def out_of_bag_votes(model: Any, n_rows: int) -> Array:
    """Mark, for each member, the rows that it did not train on."""
    samples = final_step(model)[1].estimators_samples_
    votes = np.ones((len(samples), n_rows), dtype=bool)
    for vote, drawn in zip(votes, samples, strict=True):
        vote[drawn] = False
    return votes


class OutOfBagPredictor(Predictor):
    votes: Array

    def __init__(
        self, model: Any, task: Task, n_outputs: int, classes: Array | None, votes: Array
    ) -> None:
        super().__init__(model, task, n_outputs, classes)
        self.votes = votes

    def scores(self, batch: Any, rows: Array) -> Array:
        bag = self.model
        while isinstance(bag, Pipeline):
            batch = bag[:-1].transform(batch) if len(bag) > 1 else batch
            bag = bag[-1]
        if has_categories(bag):
            batch = bag._validate_X_predict(batch)
        dtype = np.float32 if isinstance(bag, FORESTS) else None
        matrix = check_array(batch, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
        votes = self.votes[:, rows]
        total = np.zeros((len(rows), self.n_outputs))
        for t, member in enumerate(bag.estimators_):
            if votes[t].any():
                part = matrix[votes[t]]
                part = part[:, bag.estimators_features_[t]] if isinstance(bag, BAGGING) else part
                total[votes[t]] += self._member_scores(bag, member, part)
        return np.asarray(total / votes.sum(axis=0)[:, None])

    def _member_scores(self, bag: Any, member: Any, matrix: Any) -> Array:
        # A forest encodes categories for its trees, which have no encoder of their own.
        options = {"check_input": False} if has_categories(bag) else {}
        if not self.task.categorical:
            return np.asarray(member.predict(matrix, **options)).reshape(matrix.shape[0], -1)
        if not self.task.has_classes:
            return np.asarray(positive_shares(member.predict_proba(matrix, **options), bag))
        if not hasattr(member, "predict_proba"):
            return np.asarray(np.eye(self.n_outputs)[member.predict(matrix).astype(int)])
        scores = np.zeros((matrix.shape[0], self.n_outputs))
        scores[:, member.classes_.astype(int)] = member.predict_proba(matrix, **options)
        return scores
