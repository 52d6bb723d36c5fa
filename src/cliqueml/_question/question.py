"""What a run measures: its loss, and which of the model's outputs the effects follow, on which scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._messages import listing, show
from cliqueml._note import option
from cliqueml._question.losses import Loss
from cliqueml._question.survival import mean_survival, widths
from cliqueml._question.tasks import Task
from cliqueml._typing import Array, Scale

#: Classes this close to the likeliest one are tied, so that rounding cannot choose between them.
_TIE = 1e-9
LEAST_CHANCE = 1e-6


@dataclass(frozen=True)
class Question:
    """The values are rises in the `loss`. The effects follow one `column` of the outputs.

    The outputs are named `labels`, and without a `column` each row follows its own class. With
    `against`, that column is taken from it. On the scale "survival", the labels are times, and
    effects follow the area under the curve. With a `link`, they are on the scale of that name: in
    the model's raw scores if it `has_raw` ones, and otherwise in logarithms of its outputs.
    """

    task: Task
    loss: Loss
    scale: Scale
    labels: list[Any]
    column: int | None
    against: int | None = None
    link: str | None = None
    has_raw: bool = False

    @property
    def label(self) -> Any:
        if self.column is None:
            return None
        own = self.labels[self.column]
        return own if self.against is None else (own, self.labels[self.against])

    @property
    def blend(self) -> Array | None:
        """The weights ``(outputs,)`` of a sum that is followed in place of one column."""
        if self.against is None:
            return widths(np.array(self.labels)) if self.scale == "survival" else None
        outputs = np.arange(len(self.labels))
        is_halved = self.has_raw and self.scale == "margin" and len(outputs) == 2  # Each is ± it.
        return np.asarray(
            ((outputs == self.column) * 1.0 - (outputs == self.against)) / (1 + is_halved)
        )

    @property
    def takes_logs(self) -> bool:
        return self.link is not None and not self.has_raw

    def scaled(self, outputs: Array) -> Array:
        """Put outputs on the scale of the effects."""
        if not self.takes_logs:
            return outputs
        if self.scale == "prediction":
            return np.asarray(np.log(np.maximum(np.abs(outputs), np.finfo(float).tiny)))
        chances = np.clip(outputs, LEAST_CHANCE, 1 - LEAST_CHANCE)
        return np.asarray(np.log(chances / (1 - chances) if self.against is None else chances))

    def followed(self, outputs: Array, column: int) -> Array:
        """Give what is followed ``(rows,)``, on the outputs' own scale, for rows that follow one column."""
        if self.scale == "survival":
            return mean_survival(outputs, np.array(self.labels))
        return outputs[:, column] - (0 if self.against is None else outputs[:, self.against])

    def columns(self, truth: Array) -> Array:
        """Give the column of each row. Without labels, the prediction stands in for `truth`."""
        return leading_class(truth) if self.column is None else np.full(len(truth), self.column)


def leading_class(scores: Array) -> Array:
    """Give the first of the likeliest classes in each row of ``(rows, classes)``."""
    return np.asarray((scores >= scores.max(axis=1, keepdims=True) - _TIE).argmax(axis=1))


def output_labels(classes: Array | None, y: Any, n_outputs: int) -> list[Any]:
    """Name each output by its class, by its column of `y`, or by its position."""
    if classes is not None:
        return list(classes.tolist())
    if isinstance(y, pd.DataFrame) and y.shape[1] == n_outputs:
        return list(y.columns)
    if isinstance(y, pd.Series) and y.name is not None and n_outputs == 1:
        return [y.name]
    return list(range(n_outputs))


def output_columns(
    output: Any, labels: Sequence[Any], has_classes: bool
) -> tuple[int | None, int | None]:
    """Give the followed column, and any that is taken from it. A label wins over a pair."""
    try:
        return output_column(output, labels, has_classes), None
    except ValueError:
        pair = output.split(",") if isinstance(output, str) else output
        if not isinstance(pair, tuple | list) or len(pair) != 2 or None in pair:
            raise
    first, second = (output_column(one, labels, has_classes) for one in pair)
    if first == second:
        raise ValueError(
            f"{option('output', output)} would follow an output less itself. Name two."
        )
    return first, second


def output_column(output: Any, labels: Sequence[Any], has_classes: bool) -> int | None:
    """Resolve the `output` argument. Its text will do, which is all that a flag can give."""
    if output is None:
        return None if has_classes and len(labels) > 2 else (len(labels) - 1) * has_classes
    if pd.api.types.is_hashable(output) and output is not pd.NA:
        spellings = [{str(label), str(label).removesuffix(".0")} for label in labels]
        matches = [k for k, label in enumerate(labels) if label == output]
        matches += [k for k, texts in enumerate(spellings) if output in texts]
        booleans = {k: str(label) for k, label in enumerate(labels) if isinstance(label, bool)}
        matches += [k for k, text in booleans.items() if text == str(output).capitalize()]
        if not has_classes and not any(isinstance(label, int) for label in labels):
            matches += [k for k in range(len(labels)) if output in (k, str(k))]
        if matches:
            return matches[0]
    kind = "classes" if has_classes else "outputs"
    raise ValueError(
        f"output must be one of the model's {kind}, {listing(labels)}; got {show(output)}."
    )
