"""Every entry point's options, checked and parsed once, before any work starts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np

from cliqueml._data.target import sorted_classes
from cliqueml._grids.pairs import IfCheap
from cliqueml._grids.replacements import GRIDS, Replacement, grid_kind
from cliqueml._messages import check_choice, check_integer, show
from cliqueml._note import option
from cliqueml._question.losses import AUTO, Loss, parse_loss
from cliqueml._question.tasks import TASKS, Task
from cliqueml._typing import Array, ClassWeight, CrossValidation, FeatureGroups, Features, GridLike

MAX_N_GRID = 10_000
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True)
class Options:
    """Each field has the name of its argument. None is "auto" for `task` and `progress`."""

    task: Task | None = None
    classes: Array | None = None
    loss: Loss = AUTO
    output: Any = None
    scale: str = "response"
    class_weight: ClassWeight = "auto"

    grid: GridLike = "weighted"
    n_grid: int = 25
    features: Features = None
    feature_groups: FeatureGroups = None
    pairs: Any = None
    shapley: bool | str = False

    cv: CrossValidation = 5
    repeats: int = 1
    fit_params: Mapping[str, Any] | None = None
    stability: bool = False

    engine: str = "auto"
    n_jobs: int | None = None
    max_memory: int = 10**9
    client: Any = None
    progress: bool | None = None
    random_state: int = 0

    @property
    def n_threads(self) -> int:
        return self.n_jobs or joblib.cpu_count()

    @property
    def task_bytes(self) -> int:
        """One task's share of the memory. It ignores `n_jobs`, so that batches are the same for any."""
        return max(1, min(self.max_memory // 4, 32 * 2**20), self.max_memory // 32)

    @property
    def grid_name(self) -> str:
        return self.grid if isinstance(self.grid, str) else "custom"

    def seeds(self, purpose: str, n: int) -> list[int]:
        """Derive seeds that stay the same whatever else is drawn."""
        state = np.random.SeedSequence([self.random_state, *purpose.encode()]).generate_state(n)
        return [int(word >> 1) for word in state]


def given_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options out of an entry point's `arguments`, as the caller gave them."""
    return {one.name: arguments[one.name] for one in fields(Options) if one.name in arguments}


def parse_options(arguments: Mapping[str, Any]) -> Options:
    """Check the options among an entry point's `arguments`. Those that it lacks are defaults."""
    given = given_options(arguments)
    options = Options(**given | {k: parse(given[k]) for k, parse in _PARSERS.items() if k in given})
    kind = grid_kind(options.grid)
    check_integer("n_grid", options.n_grid, kind.fewest_values)
    if kind.replacement is not Replacement and not isinstance(options.pairs, IfCheap | None):
        raise ValueError(
            f"pairs needs a grid that all rows share, which {option('grid', options.grid)} is not. "
            "Use another grid."
        )
    return options


def _parse_classes(classes: Any) -> Array | None:
    if classes is None:
        return None
    labels = np.asarray(classes)
    if labels.ndim != 1 or len(labels) < 2 or len(sorted_classes(labels)) != len(labels):
        raise ValueError(f"classes must list two or more distinct labels; got {classes!r}.")
    return labels


def _parse_grid(grid: Any) -> GridLike:
    other = "a mapping from features to values"
    return grid if isinstance(grid, Mapping) else check_choice("grid", grid, GRIDS, other)


def _parse_n_grid(n_grid: Any) -> Any:
    """The fewest values depend on the grid, and are checked with it."""
    if isinstance(n_grid, Integral) and int(n_grid) > MAX_N_GRID:
        raise ValueError(
            f"n_grid must be at most {MAX_N_GRID:,}; got {n_grid}. "
            f"To use every observed value, pass {option('grid', 'all')}."
        )
    return int(n_grid) if isinstance(n_grid, np.integer) else n_grid


def _parse_feature_groups(groups: Any) -> FeatureGroups:
    if isinstance(groups, Mapping | None):
        return groups
    return check_choice("feature_groups", groups, ["correlated"], "a mapping from names to columns")


def _parse_stability(stability: Any) -> bool:
    if not isinstance(stability, bool | np.bool_):
        raise TypeError(f"stability must be True or False; got {stability!r}.")
    return bool(stability)


def _parse_shapley(shapley: Any) -> bool | str:
    if isinstance(shapley, bool | np.bool_):
        return bool(shapley)
    return check_choice("shapley", shapley, ["auto"], "True or False")


def _parse_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if isinstance(n_jobs, Integral) and int(n_jobs) < 0:
        n_jobs = max(1, joblib.cpu_count() + 1 + int(n_jobs))
    return check_integer("n_jobs (or None or -1, for all cores)", n_jobs, 1)


def _parse_client(client: Any) -> Any:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(client).__mro__}
    if client is not None and ("distributed", "Client") not in bases:
        raise TypeError(
            f"client must be a distributed.Client; got {show(client)}. "
            "For an address, pass distributed.Client(address)."
        )
    return client


def _parse_progress(progress: Any) -> bool | None:
    if isinstance(progress, bool):
        return progress
    check_choice("progress", progress, ["auto"], "True or False")
    return None


def _parse_random_state(state: Any) -> int:
    if state is None or isinstance(state, np.random.Generator):
        state = int(np.random.default_rng(state).integers(2**31))
    elif isinstance(state, np.random.RandomState):
        state = state.randint(2**31 - 1)
    return check_integer("random_state", state, 0)


def _parse_class_weight(given: Any) -> ClassWeight:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        other = "a dict from classes to weights, or None"
        return check_choice("class_weight", given, ["auto", "balanced"], other)
    if not all(isinstance(one, Real) and 0 <= float(one) < np.inf for one in given.values()):
        raise ValueError(f"class_weight must hold finite numbers, zero or more; got {show(given)}.")
    return dict(given)


def _parse_bytes(size: Any) -> int:
    amount = float(size) if isinstance(size, Real) and not isinstance(size, bool) else 0.0
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?)b?\s*", str(size).lower())
    if isinstance(size, str) and match:
        amount = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]]
    if not 1 <= amount < np.inf:
        raise ValueError(
            f"max_memory must be a number of bytes or a size such as '500MB'; got {show(size)}."
        )
    return int(amount)


#: An option that is not listed is taken as it is, and checked where it is used.
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "n_grid": _parse_n_grid,
    "loss": parse_loss,
    "task": lambda name: TASKS.get(check_choice("task", name, ["auto", *TASKS])),
    "classes": _parse_classes,
    "scale": lambda name: check_choice("scale", name, ["response", "link"]),
    "class_weight": _parse_class_weight,
    "grid": _parse_grid,
    "feature_groups": _parse_feature_groups,
    "pairs": lambda pairs: list(pairs) if isinstance(pairs, Iterator) else pairs,
    "repeats": lambda repeats: check_integer("repeats", repeats, 1),
    "stability": _parse_stability,
    "shapley": _parse_shapley,
    "n_jobs": _parse_n_jobs,
    "max_memory": _parse_bytes,
    "client": _parse_client,
    "progress": _parse_progress,
    "random_state": _parse_random_state,
}
