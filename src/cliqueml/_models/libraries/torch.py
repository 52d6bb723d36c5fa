"""Fitted torch modules. This file is imported only when the caller passes one."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch

from cliqueml._data.arrays import DenseTable
from cliqueml._data.table import Swaps, Table
from cliqueml._machine import Turns
from cliqueml._messages import listing
from cliqueml._models.calling.functions import guess_task, name_classes, sums_to_one
from cliqueml._models.calling.predictor import (
    BadOutputError,
    Hints,
    Predictor,
    in_unit_range,
    to_matrix,
)
from cliqueml._models.libraries import defaults
from cliqueml._note import Note, fill, option
from cliqueml._question.tasks import REGRESSION, Task, infer_task
from cliqueml._typing import Array

_MODES_LOCK = Turns()
#: id of a module -> (runs that are using it, each submodule's mode before the first of them).
_MODES: dict[int, tuple[int, list[tuple[torch.nn.Module, bool]]]] = {}

_READ_AS_LOGITS = Note(
    "read_as_logits",
    "y holds only 0 and 1, so the module's outputs were read as logits.",
    fill(
        "If they are not, pass {}; if they are, pass the task to confirm it.",
        option("task", "regression"),
    ),
)


class _DeviceTable(DenseTable):
    """A block of rows on the module's device. Only row and slot numbers cross from the host."""

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.native.device)

    def batch(self, rows: Array, swaps: Swaps) -> Any:
        out = self.native[self._tensor(rows)]
        for j, (values, slots) in swaps.items():
            grid = self._tensor(_numbers(values, out.dtype)).to(out.dtype)
            out[:, j] = grid[self._tensor(slots)]
        return out


def _numbers(values: Any, dtype: torch.dtype) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        numbers = np.ascontiguousarray(values)
    else:
        plain = (
            values if isinstance(values, pd.api.extensions.ExtensionArray) else np.asarray(values)
        )
        frame = pd.DataFrame(plain)
        numbers = frame.to_numpy(dtype=np.float64, na_value=np.nan).reshape(np.shape(plain))
    if not dtype.is_floating_point and (numbers != np.round(numbers)).any():
        raise ValueError("The module takes integers, so use a grid of observed values.")
    return numbers


def _guess_task(output: Array, y: Any, classes: Array | None) -> Task:
    if y is not None and pd.DataFrame(y).isin([0, 1]).all(axis=None):
        return infer_task(y)  # Logits lie anywhere, so only y can tell.
    return guess_task(output, y, classes)


class TorchPredictor(Predictor):
    """A module that maps a ``(rows, columns)`` tensor to outputs, logits or probabilities."""

    threads_by_default = False

    def __init__(self, module: torch.nn.Module, hints: Hints) -> None:
        sample, y, task, classes = hints
        super().__init__(module, REGRESSION, 1, None)
        tensors = list(itertools.chain(module.parameters(), module.buffers()))
        floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.dtype = floats[0] if floats else torch.get_default_dtype()
        embeds = any(isinstance(part, torch.nn.Embedding) for part in module.modules())
        if embeds and all(
            sample.column(j).keys.dtype.kind in "iu" for j in range(len(sample.names))
        ):
            self.dtype = torch.int64
        self.link: Callable[[torch.Tensor], torch.Tensor] | None = None
        batch = self.stage(sample).native
        with self.running():
            output = to_matrix(self.scores(batch.clone(), np.empty(0)), len(batch))
            self.inferred = task is None
            self.task = task or _guess_task(output, y, classes)
            self.n_outputs = output.shape[1]
            one_hot = isinstance(y, pd.DataFrame) and len(y) > 9 and (y.sum(axis=1) == 1).all()
            exclusive = self.task.has_classes or (task is None and one_hot)
            if self.task.categorical and self.n_outputs > 1 and exclusive:
                self.link = None if sums_to_one(output) else lambda logits: logits.softmax(dim=1)
            elif self.task.categorical and self._is_unbounded(batch, output):
                self.link = torch.sigmoid
                # Logits of a useful classifier stray far from 0 and 1, and regression outputs do not.
                if task is None and (np.abs(output - 0.5).max() < 1.5 or len(np.unique(y)) < 2):
                    self.caution = _READ_AS_LOGITS
        name_classes(self, self.n_outputs, hints)

    def _is_unbounded(self, batch: torch.Tensor, output: Array) -> bool:
        """Say whether the module can leave [0, 1], even if these rows happen to stay within."""
        last = self.model
        while isinstance(last, torch.nn.Sequential) and len(last):
            last = last[-1]
        if type(last) is torch.nn.Linear or not in_unit_range(output):
            return True
        if not batch.is_floating_point():
            return False
        try:
            far = self.scores(torch.cat([50 * batch + 9, -50 * batch - 9]), np.empty(0))
        except (IndexError, RuntimeError):  # It reads some columns as codes.
            return False
        return not in_unit_range(np.nan_to_num(far))

    def stage(self, table: Table) -> Table:
        values = table.native if table.library == "numpy" else table.to_pandas()
        try:
            numbers = _numbers(values, self.dtype)
        except (TypeError, ValueError) as error:
            kinds = {name: table.column(j).kind for j, name in enumerate(table.names)}
            others = [name for name, kind in kinds.items() if kind != "number"]
            raise TypeError(
                f"A torch module takes numbers, but X has other columns: {listing(others)}. "
                "Encode them in a function that calls the module, and explain that."
            ) from error
        return _DeviceTable(torch.tensor(numbers).to(self.device, self.dtype), table.names)

    def scores(self, batch: Any, rows: Array) -> Array:
        output = self._forward(batch)
        return np.asarray((output if self.link is None else self.link(output)).numpy())

    def margins(self, batch: Any) -> Array | None:
        """Give the logits. Two classes have one, the log-odds of the second."""
        if self.link is None:
            return None
        logits = self._forward(batch).numpy().reshape(len(batch), -1)
        is_pair = self.task.has_classes and logits.shape[1] == 2
        return np.asarray(np.diff(logits) if is_pair else logits)

    def _forward(self, batch: Any) -> torch.Tensor:
        with torch.no_grad():
            output = self.model(batch)
        if not isinstance(output, torch.Tensor):
            raise BadOutputError(
                f"The module returned {type(output).__name__}, not a tensor. Wrap it in a "
                "module that returns the predictions alone."
            )
        return output.detach().cpu().double()

    @contextmanager
    def running(self) -> Iterator[None]:
        key = id(self.model)
        with _MODES_LOCK:
            users, modes = _MODES.get(key) or (0, [(m, m.training) for m in self.model.modules()])
            _MODES[key] = (users + 1, modes)
            self.model.eval()
        try:
            yield
        finally:
            with _MODES_LOCK:
                users, modes = _MODES.pop(key)
                if users > 1:
                    _MODES[key] = (users - 1, modes)
                else:
                    for part, training in modes:
                        part.training = training


class Library(defaults.Library):
    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        return TorchPredictor(model, hints) if isinstance(model, torch.nn.Module) else None
