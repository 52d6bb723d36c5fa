"""The engines, fastest first. Each passes a model that it cannot run on to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from traceback import walk_tb
from typing import Any

from cliqueml._engines import exact, trees
from cliqueml._engines.base import Engine, EngineKind, Setup
from cliqueml._engines.composite import engine as composite
from cliqueml._engines.exact.known import take_apart
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.trees.model import check as check_trees
from cliqueml._messages import Unsupported, check_choice
from cliqueml._models import libraries
from cliqueml._models.nesting import name_of, package_of
from cliqueml._note import option

#: An attribute that an object of one of these packages lacks is a fault in our own code.
_NOT_MODELS = ("builtins", "cliqueml", "numpy", "pandas", "scipy")


@contextmanager
def library_may_differ() -> Iterator[None]:
    """Readers use private attributes and dump formats, which a library's next release may change."""
    try:
        yield
    except AttributeError as error:
        if package_of(error.obj) in _NOT_MODELS:
            raise
        raise Unsupported(f"this {name_of(error.obj)} has no attribute {error.name!r}") from error
    except KeyError as error:
        *_, (frame, _) = walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith(libraries.__name__):
            raise
        raise Unsupported(f"its library's description of it has no field {error}") from error


def _reader(build: Callable[[Setup], Engine], check: Callable[[Any], object]) -> EngineKind:
    guarded = library_may_differ()
    return EngineKind(guarded(build), guarded(check))


ENGINES: dict[str, EngineKind] = {
    "trees": _reader(trees.build, check_trees),
    **{
        name: _reader(partial(exact.build, name), partial(take_apart, name))
        for name in exact.FAMILIES
    },
    "composite": _reader(
        lambda setup: composite.CompositeEngine(setup, ENGINES),
        lambda model: composite.check(model, ENGINES),
    ),
    "predict": EngineKind(PredictEngine, calls_model=True),
}


def first_engine(model: Any, requested: str, failed: dict[str, Unsupported]) -> str:
    """Name the first engine that may run the model. Those that cannot are added to `failed`."""
    check_choice("engine", requested, ["auto", *ENGINES])
    for name in ENGINES if requested == "auto" else [requested]:
        if name not in failed:
            try:
                ENGINES[name].check(model)
                return name
            except Unsupported as reason:
                failed[name] = reason
    raise ValueError(
        f"{option('engine', requested)} cannot run this model: {failed[name]}. "
        f"Use {option('engine', 'auto')} or 'predict'."
    )
