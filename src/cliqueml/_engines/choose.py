"""Choose the engine for a set of models."""

from __future__ import annotations

from typing import Any

from cliqueml._data.table import Table
from cliqueml._engines.base import Engine, Question
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.trees.ensemble import UnwalkableError
from cliqueml._engines.trees.readers import find_reader
from cliqueml._typing import Array

ENGINES = ("auto", "trees", "predict")


def refusal(reason: object) -> ValueError:
    return ValueError(
        f"engine='trees' cannot run this model: {reason}. Use engine='auto' or 'predict'."
    )


def obstacle(estimator: Any) -> UnwalkableError | None:
    """Give what is known, even before a fit, to keep a model off the tree engine."""
    try:
        find_reader(estimator)
    except UnwalkableError as error:
        return error
    return None


def tree_engine(
    question: Question, table: Table, rows: Array, n_picks: int
) -> Engine | UnwalkableError:
    """Give the tree engine for one model, or the reason why it cannot run."""
    try:
        find_reader(question.predictor.model)
        from cliqueml._engines.trees.engine import TreeEngine  # Loads Numba.

        return TreeEngine(question, table, rows, n_picks, PredictEngine(question, table))
    except UnwalkableError as error:
        return error
    except Exception as error:
        # Either the model refuses these rows, which the predict engine reports well, or its
        # library has changed how it stores trees.
        first_line = str(error).strip().partition("\n")[0]
        return UnwalkableError(f"trying its trees raised {type(error).__name__}: {first_line}")
