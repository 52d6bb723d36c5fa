"""The options that every entry point shares, checked before any work starts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np

from cliqueml._engines.registry import ENGINES
from cliqueml._messages import check_choice, check_integer, show
from cliqueml._method.losses import loss_name
from cliqueml._method.pairs import IfCheap
from cliqueml._method.replacements import GRIDS, Replacement, grid_kind
from cliqueml._models.nesting import inherits
from cliqueml._typing import ClassWeight, FeatureGroups, Features, GridLike, LossLike, Seed

MAX_N_GRID = 10_000
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True)
class Resources:
    """Where and how to run. `seed` is the one source of randomness."""

    n_jobs: int | None
    client: Any
    progress: bool | None
    seed: int

    @property
    def n_threads(self) -> int:
        return self.n_jobs or joblib.cpu_count()

    def seeds(self, purpose: str, n: int) -> list[int]:
        """Derive seeds that stay the same whatever else is drawn."""
        state = np.random.SeedSequence([self.seed, *purpose.encode()]).generate_state(n)
        return [int(word >> 1) for word in state]


@dataclass(frozen=True)
class SweepOptions:
    loss: LossLike = "auto"
    grid: GridLike = "weighted"
    n_grid: int = 25
    features: Features = None
    engine: str = "auto"
    max_memory: int = 10**9
    output: Any = None
    feature_groups: FeatureGroups = None
    pairs: Any = None
    class_weight: Any = "auto"
    scale: str = "response"

    @property
    def task_bytes(self) -> int:
        """One task's share. It ignores `n_jobs`, so that batches are the same for any."""
        return max(1, min(self.max_memory // 4, 32 * 2**20), self.max_memory // 32)

    @property
    def grid_name(self) -> str:
        return self.grid if isinstance(self.grid, str) else "custom"


def check_resources(
    n_jobs: int | None, client: Any, progress: bool | str, random_state: Seed
) -> Resources:
    if n_jobs is not None:
        if isinstance(n_jobs, Integral) and int(n_jobs) < 0:
            n_jobs = max(1, joblib.cpu_count() + 1 + int(n_jobs))
        n_jobs = check_integer("n_jobs (or None or -1, for all cores)", n_jobs, 1)
    if client is not None and not inherits(client, "distributed", "Client"):
        raise TypeError(
            f"client must be a distributed.Client; got {show(client)}. "
            "For an address, pass distributed.Client(address)."
        )
    if not isinstance(progress, bool):
        check_choice("progress", progress, ["auto"], "True or False")
    if random_state is None or isinstance(random_state, np.random.Generator):
        random_state = int(np.random.default_rng(random_state).integers(2**31))
    elif isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    seed = check_integer("random_state", random_state, 0)
    return Resources(n_jobs, client, progress if isinstance(progress, bool) else None, seed)


def check_sweep(arguments: Mapping[str, Any]) -> SweepOptions:
    """Take the options from among an entry point's `arguments`. Those that it lacks are defaults."""
    names = SweepOptions.__annotations__
    given = SweepOptions(**{name: arguments[name] for name in names if name in arguments})
    grid = given.grid
    n_grid = given.n_grid
    if isinstance(n_grid, Integral) and int(n_grid) > MAX_N_GRID:
        raise ValueError(
            f"n_grid must be at most {MAX_N_GRID:,}; got {n_grid}. "
            "To use every observed value, pass grid='all'."
        )
    loss_name(given.loss)
    if not isinstance(given.feature_groups, Mapping | None):
        other = "a mapping from names to columns"
        check_choice("feature_groups", given.feature_groups, ["correlated"], other)
    if not isinstance(grid, Mapping):
        check_choice("grid", grid, GRIDS, "a mapping from features to values")
    n_grid = check_integer("n_grid", n_grid, grid_kind(grid).fewest_values)
    pairs = list(given.pairs) if isinstance(given.pairs, Iterator) else given.pairs
    is_shared = grid_kind(grid).replacement is Replacement
    if not is_shared and not isinstance(pairs, IfCheap | None):
        raise ValueError(
            f"pairs needs a grid that all rows share, which grid={grid!r} is not. Use another grid."
        )
    check_choice("engine", given.engine, ["auto", *ENGINES])
    check_choice("scale", given.scale, ["response", "link"])
    size = _parse_bytes(given.max_memory)
    weights = _parse_class_weight(given.class_weight)
    return replace(given, n_grid=n_grid, pairs=pairs, max_memory=size, class_weight=weights)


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
