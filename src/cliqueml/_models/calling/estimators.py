"""Fitted estimators that follow scikit-learn's protocol."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import sklearn

from cliqueml._machine import Turns
from cliqueml._models.calling.boosters import code_columns, with_codes
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.libraries import is_well_known, library_of, own_randomness
from cliqueml._models.nesting import final_step, parts_of, transformed, unwrap
from cliqueml._question.tasks import Task
from cliqueml._typing import Array


class EstimatorPredictor(Predictor):
    chooses_labels = True

    def __init__(self, model: Any, task: Task, n_outputs: int, classes: Array | None) -> None:
        super().__init__(model, task, n_outputs, classes)
        if task.has_classes and (own := getattr(model, "classes_", None)) is not None:
            self.own_classes = np.asarray(own)
        self.has_probabilities = hasattr(model, "predict_proba")
        self.decides = task.has_classes and hasattr(model, "predict")
        final = final_step(model)[1]
        argument = library_of(final).thread_argument
        self._options = {argument: 1} if argument and library_of(final).defines(final) else {}
        self._code_columns = code_columns(unwrap(model)[1])
        # An unknown model may keep state between calls, so its calls take turns.
        self._is_known = is_well_known(model)
        self.turn = nullcontext() if self._is_known else Turns()

    def running(self) -> AbstractContextManager[Any]:
        return super().running() if self._is_known else own_randomness(self.model, None)

    def scores(self, batch: Any, rows: Array) -> Any:
        if not self.task.categorical:
            return self._call("predict", batch)
        output = self._call("predict_proba", batch)
        return output if self.task.has_classes else positive_shares(output, self.model)

    def labels(self, batch: Any) -> Any:
        return self._call("predict", batch)

    def margins(self, batch: Any) -> Any:
        shapes = [getattr(part, "decision_function_shape", None) for part in parts_of(self.model)]
        by_pairs = "ovo" in shapes and self.n_outputs > 2
        if hasattr(self.model, "decision_function"):
            return None if by_pairs else self.by_label.call(self.model.decision_function, batch)
        steps, final = unwrap(self.model)
        return library_of(final).margins(final, transformed(steps, batch))

    def _call(self, method: str, batch: Any) -> Any:
        model = self.model
        if self._code_columns:
            steps, model = unwrap(model)
            batch = with_codes(transformed(steps, batch), self._code_columns)
        if not self._options:
            return self.by_label.call(getattr(model, method), batch)
        # With routing on, a pipeline would refuse an argument that its last step did not request.
        with sklearn.config_context(enable_metadata_routing=False):
            return getattr(model, method)(batch, **self._options)


def positive_shares(output: Any, model: Any) -> Any:
    """Reduce one probability matrix per label to each label's probability of 1."""
    if not isinstance(output, list):
        return output
    return np.column_stack(
        [
            shares @ (np.asarray(classes) == 1)
            for shares, classes in zip(output, model.classes_, strict=True)
        ]
    )
