"""Engines for models in which a changed feature changes one term of a sum."""

from importlib import import_module

from cliqueml._engines.base import Engine, Setup

#: Each is the name of an engine, and of the module here that reads its models.
FAMILIES = ("linear", "kernel", "mlp", "neighbors")


def build(family: str, setup: Setup) -> Engine:
    from cliqueml._engines.exact.engine import ExactEngine

    return ExactEngine(setup, family, import_module(f"{__name__}.{family}").read)
