"""Open what release 1.2 pickled, which names modules that have since moved.

Each old name gets a stand-in module, which imports the new one only when pickle asks for a class.
"""

import sys
from dataclasses import fields
from functools import partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_CONDITIONAL = ("distributions", "fitting", "inputs", "regression", "terms")
#: Old module -> new module. The model in an explainer may hold a `CliqueSelector`, with its result.
_MOVED = {
    "_serving.explainer": "_api.explainer",
    **{f"_method.conditional.{name}": f"_grids.conditional.{name}" for name in _CONDITIONAL},
    "_selector": "_api.selector",
    "_result.explanation": "_old_pickles",
    "_result.contents": "_old_pickles",
    **{f"_analysis.{name}": f"_stats.{name}" for name in ("means", "regions", "rules")},
}
Contents = SimpleNamespace


def register() -> None:
    for old, new in _MOVED.items():
        module = sys.modules[f"cliqueml.{old}"] = ModuleType(f"cliqueml.{old}")
        vars(module)["__getattr__"] = partial(_look_up, f"cliqueml.{new}")
    for package in ("_serving", "_method", "_method.conditional", "_analysis"):
        module = sys.modules[f"cliqueml.{package}"] = ModuleType(f"cliqueml.{package}")
        module.__path__ = []


def _look_up(module: str, name: str) -> Any:
    if name.startswith("__"):  # Tools that list all modules ask each for its file.
        raise AttributeError(name)
    return getattr(import_module(module), name)


def _restored(contents: SimpleNamespace) -> Any:
    """Rebuild the `Explanation` of a selector, which has no pairs."""
    from cliqueml._api.explanation import Explanation
    from cliqueml._result.result import Result
    from cliqueml._result.run import run_from

    stored = vars(contents)
    known = {one.name: stored[one.name] for one in fields(Result) if one.name in stored}
    return Explanation(Result(**known, run=run_from(stored["settings"])))
