"""ONNX: sessions of onnxruntime, graphs and their files.

- One input tensor: Takes the columns by position, since the graph has no names for them.
- One input for each column: Matched by name, also as skl2onnx spells it: `rain (mm)` is
  `rain__mm_`.
- Missing values: NaN for floats. For text, `""` or `"nan"`, whichever the graph's encoders or
  `CategoryMapper` list; where that is in doubt, fill them yourself. Integer inputs take no missing
  values or fractions.
- pandas categories: Text and integer inputs take their values. A float input refuses them: pass the
  numbers that it was trained on.
- Outputs: One set of numbers, and perhaps a label, with or without `ZipMap`. Scores that are not
  probabilities, such as an SVM's, are left out, and the label is explained.
- Raw scores: What enters the last sigmoid, softmax or exponential. `scale="link"` and pairs use it,
  and an `offset` is added to it as it stands.
- Threads: A session that you pass is used as it is. Those that we start, as for a pickled
  `Explainer` or a Dask worker, use one thread of the processor, and no custom operators.
- Files: A session that was made from a path has that file read again, so leave it in place.
  Otherwise, weights in other files are refused: `onnx.load(path)` gathers them.
- Sessions that differ from their graph: A session is compared with its graph on your rows, and on
  rows made from them. If they differ, as after `add_initializer` or a change to the file, only the
  session is called, and it cannot be pickled or sent to a cluster. If it came from a path and has
  classes or text inputs, it is refused: pass a function that calls it.
- A constant factor: A graph that ends in `0.5 × Sigmoid` or `−Exp` keeps the factor in its link, so
  `offset` is added before the `Sigmoid` or `Exp`.
- Refused: Damaged files, images, sequences, several inputs of several columns, several sets of
  outputs, and `task="anomaly"` for an exported detector, whose score falls for unusual rows
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cliqueml._messages import first_line
from cliqueml._models.calling import functions
from cliqueml._models.calling.predictor import Hints, Predictor, to_matrix
from cliqueml._models.libraries import defaults, onnx_trees
from cliqueml._models.libraries.onnx_model import OnnxModel, packages
from cliqueml._models.nesting import inherits
from cliqueml._models.reading.ensemble import Ensemble
from cliqueml._question.links import EXP, Link
from cliqueml._question.tasks import ANOMALY, CLASSIFICATION, REGRESSION, Task
from cliqueml._typing import Array


class Library(defaults.Library):
    precision = float(np.finfo(np.float32).eps)
    tree_models = ("OnnxModel",)

    def adopt(self, model: Any) -> Any:
        if not inherits(model, "onnxruntime", "InferenceSession"):
            return OnnxModel(model) if inherits(model, "onnx", "ModelProto") else model
        onnx = packages()[0]
        try:
            path = model._model_path
            proto = (
                onnx.load(path, "protobuf") if path else onnx.load_from_string(model._model_bytes)
            )
        except Exception as error:
            raise ValueError(
                f"The graph of this InferenceSession cannot be read again ({first_line(error)}). "
                "Pass the model as onnx.load gives it."
            ) from error
        return OnnxModel(proto, model)

    def stored_name(self, name: str) -> str:
        return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)

    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        sample, y, task, classes = hints
        output = to_matrix(model.predict(sample), sample.n_rows)
        is_unknown = all(one is None for one in (task, y, classes, model.classes))
        if model.label is not None and (task is ANOMALY or (is_unknown and output.shape[1] == 1)):
            raise ValueError(
                "This ONNX model gives a label and a score, as scikit-learn's detectors do, and "
                "their score falls for an unusual row. Pass a function that calls the session "
                "and returns a score that rises."
            )
        if model.classes is not None:
            return _classifier(model, output, task, classes)
        task = task or (REGRESSION if _is_regressor(model) and classes is None else None)
        predictor = functions.adapt_function(model, output, hints._replace(task=task))
        predictor.threads_by_default = predictor.has_probabilities
        return predictor

    def margins(self, model: Any, batch: Any) -> Any:
        return model.margins(batch)

    def load(self, path: Path, head: bytes) -> Any:
        if path.suffix.lower() != ".onnx":
            return None
        onnx = packages()[0]
        try:
            proto = onnx.load_from_string(path.read_bytes())
        except Exception as error:
            raise ValueError("it is damaged, or is no ONNX file") from error
        return OnnxModel(proto)

    def link(self, model: Any) -> Link | None:
        if model.link == "NONE" and not _is_regressor(model):
            return None
        link = None if model.link == "SOFTMAX" else onnx_trees.LINKS.get(model.link)
        # A positive factor only moves the intercept of a logarithm.
        if link is None or link.slopes or model.factor == 1 or (link is EXP and model.factor > 0):
            return link
        return link.times(model.factor)

    def check_trees(self, model: Any) -> None:
        onnx_trees.tree_node(model)

    def read_trees(self, model: Any) -> Ensemble:
        return onnx_trees.read(model)


def _is_regressor(model: OnnxModel) -> bool:
    ends_in_one = getattr(model.linker, "op_type", "").endswith("Regressor")
    return model.link == "EXP" or (model.link == "NONE" and ends_in_one)


def _classifier(model: OnnxModel, output: Array, task: Task | None, classes: Any) -> Predictor:
    """Exporters also call a machine's margins "probabilities", so the numbers decide."""
    own: Any = model.classes
    if task not in (None, CLASSIFICATION):
        raise ValueError("This ONNX model is a classifier of one target. Leave task as 'auto'.")
    classes = functions.with_own_classes(own, classes)
    predictor = functions.FunctionPredictor(model, CLASSIFICATION, len(classes))
    predictor.classes = classes
    predictor.own_classes = own
    predictor.threads_by_default = True
    predictor.choose = model.labels
    predictor.chooses_labels = predictor.decides = model.label is not None
    predictor.has_probabilities = output.shape[1] == len(own) and functions.sums_to_one(output)
    return predictor
