"""The engine for tree models: a compiled walk that gives all features and grid values at once."""

from cliqueml._engines.base import Engine, Setup
from cliqueml._engines.trees.model import check

__all__ = ["build", "check"]


def build(setup: Setup) -> Engine:
    from cliqueml._engines.trees.engine import TreeEngine  # Loads Numba.

    return TreeEngine(setup)
