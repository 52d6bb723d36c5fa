"""The engine for tree models: a compiled walk that gives all features and grid values at once."""

from cliqueml._engines.base import Engine, Setup
from cliqueml._engines.trees.model import has_counters, is_traced
from cliqueml._messages import Unsupported


def build(setup: Setup) -> Engine:
    if setup.scale == "margin" and setup.with_labels:
        raise Unsupported("the model has no probabilities to take its labels from")
    if has_counters(setup.predictor.model):
        from cliqueml._engines.counters.engine import CounterEngine

        return CounterEngine(setup)
    if not is_traced(setup.predictor.model):
        from cliqueml._engines.trees.learnt import LearntEngine

        return LearntEngine(setup)
    from cliqueml._engines.trees.engine import TreeEngine  # Loads Numba.

    return TreeEngine(setup)
