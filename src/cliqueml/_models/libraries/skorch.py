"""skorch, which makes estimators of torch modules."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from cliqueml._models.libraries import defaults

_SEED_LOCK = threading.Lock()


class Library(defaults.Library):
    keeps_y_column = True  # torch would broadcast a flat y against a column of outputs.

    def check_refittable(self, model: Any) -> None:
        if model.initialized_ and isinstance(model.module, torch.nn.Module):
            raise TypeError(
                "This skorch net was built from a module instance and has been fitted, so every "
                "fold would start from weights that have seen its rows. Build it from the module's "
                "class, or use explain_fitted."
            )

    @contextmanager
    def own_randomness(self, seed: int | None) -> Iterator[None]:
        """Fits draw from torch's global generator, and so does the loader behind `predict`."""
        with nullcontext() if seed is None else _SEED_LOCK, torch.random.fork_rng():
            if seed is not None:
                torch.manual_seed(seed)
            yield
