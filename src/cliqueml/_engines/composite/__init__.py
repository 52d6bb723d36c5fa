"""The engine for wrappers: ask each part's own engine, and combine the outputs."""

from collections.abc import Mapping
from typing import Any, Protocol

from cliqueml._engines.base import Engine, Setup
from cliqueml._messages import Unsupported


class Kind(Protocol):
    """An entry of the registry."""

    @property
    def calls_model(self) -> bool: ...

    @property
    def check(self) -> Any: ...

    @property
    def build(self) -> Any: ...


def check(model: Any, kinds: Mapping[str, Kind]) -> None:
    """Refuse a model, fitted or not, unless it is a known wrapper of something fast."""
    from cliqueml._engines.composite.engine import check_parts

    check_parts(model, lambda part: any(_accepts(kind, part) for kind in kinds.values()))


def build(setup: Setup, kinds: Mapping[str, Kind]) -> Engine:
    from cliqueml._engines.composite.engine import CompositeEngine

    return CompositeEngine(setup, lambda part: _first_engine(part, kinds))


def _accepts(kind: Kind, model: Any) -> bool:
    try:
        kind.check(model)
    except Unsupported:
        return False
    return not kind.calls_model


def _first_engine(setup: Setup, kinds: Mapping[str, Kind]) -> Engine:
    for kind in kinds.values():
        try:
            kind.check(setup.predictor.model)
            engine: Engine = kind.build(setup)
        except Unsupported:
            continue
        return engine
    raise Unsupported("no engine can run one of its parts")
