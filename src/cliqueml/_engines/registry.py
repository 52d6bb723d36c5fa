"""The engines, fastest first. Each passes a model that it cannot run on to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from cliqueml._engines import composite, exact, trees
from cliqueml._engines.base import Engine, Setup
from cliqueml._engines.predict import PredictEngine
from cliqueml._messages import Mismatch, OtherKind, Unsupported


@dataclass(frozen=True)
class EngineKind:
    """`check` raises `Unsupported` for what can be seen in a model even before it is fitted.

    Unless it `calls_model` for every output, an engine's answers must pass the run-time check.
    """

    build: Callable[[Setup], Engine]
    check: Callable[[Any], None] = lambda model: None
    calls_model: bool = False


ENGINES: dict[str, EngineKind] = {
    "trees": EngineKind(trees.build, trees.check),
    **{
        name: EngineKind(partial(exact.build, name), partial(exact.check, name))
        for name in exact.FAMILIES
    },
    "composite": EngineKind(
        lambda setup: composite.build(setup, ENGINES), lambda model: composite.check(model, ENGINES)
    ),
    "predict": EngineKind(PredictEngine, calls_model=True),
}


def nearest_reason(name: str, failed: dict[str, Unsupported]) -> Unsupported | None:
    """Say why `name` ran and no faster engine, in the words of the one that came nearest."""
    near = [reason for reason in failed.values() if not isinstance(reason, OtherKind)]
    near.sort(key=lambda reason: not isinstance(reason, Mismatch))
    return next(iter(near or (failed.values() if ENGINES[name].calls_model else [])), None)


def first_engine(model: Any, requested: str, failed: dict[str, Unsupported]) -> str:
    """Name the first engine that may run the model. Those that cannot are added to `failed`."""
    for name in ENGINES if requested == "auto" else [requested]:
        if name not in failed:
            try:
                ENGINES[name].check(model)
                return name
            except Unsupported as reason:
                failed[name] = reason
    raise ValueError(
        f"engine={requested!r} cannot run this model: {failed[name]}. "
        "Use engine='auto' or 'predict'."
    )
