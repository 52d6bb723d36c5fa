"""An ONNX model that takes tables and pickles. Users' pickles name this module."""

from functools import cached_property
from typing import Any

import numpy as np

from cliqueml._data.table import native_of
from cliqueml._messages import first_line, listing
from cliqueml._models.libraries.onnx_graph import Graph, attributes, messages
from cliqueml._models.libraries.onnx_inputs import Input, feed
from cliqueml._typing import Array

_OTHER_GRAPH = (
    "This InferenceSession does not answer as its graph does when opened anew, as happens after "
    "add_initializer, with custom operators, or once its file is replaced. "
)
_TRIED_ROWS = 512


def packages() -> tuple[Any, Any]:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise ImportError(
            "ONNX models need onnx and onnxruntime. Install cliqueml's onnx extra."
        ) from None
    return onnx, onnxruntime


def _open_session(proto: Any) -> Any:
    """Start a session of one thread, which reads no file and takes no options from the model."""
    onnx, runtime = packages()
    tensors = (part for part in messages(proto) if isinstance(part, onnx.TensorProto))
    if any(tensor.data_location == tensor.EXTERNAL for tensor in tensors):
        raise ValueError(
            "This ONNX model keeps weights in other files, which are not read unasked. If you "
            "trust it, gather them with onnx.load(path), and pass or save the result"
        )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Errors are raised, and need not be printed too.
    try:
        return runtime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"], read_config_from_model=0
        )
    except Exception as error:  # Its errors share no class.
        raise ValueError(
            f"This ONNX model is damaged, or needs operators that onnxruntime lacks: {first_line(error)}"
        ) from error


class OnnxModel:
    """Gives the graph's numbers for a table: its predictions, or the scores of its classes.

    A caller's `session` is compared with the graph when it first predicts.
    """

    _stands_for = "onnx"

    def __init__(self, proto: Any, session: Any = None) -> None:
        self.proto = proto
        self.session = session or _open_session(proto)
        #: Whether the session runs this very graph, once that is known.
        self.is_own_graph = True if session is None else None
        self.graph = Graph(proto)
        self._inner: dict[str, Any] = {}
        described = self.session.get_inputs()
        self.inputs = [Input(one, len(described) == 1) for one in described]
        self.feature_names_in_ = [one.name for one in described] if len(described) > 1 else None
        outputs = {one.name: one.type for one in self.session.get_outputs()}
        numbers = [name for name, kind in outputs.items() if "float" in kind or "double" in kind]
        self.label = next((name for name in outputs if name not in numbers), None)
        self.output, *others = numbers or outputs
        if others or outputs[self.output].startswith("seq(tensor"):
            raise ValueError(
                f"The ONNX model gives several sets of numbers, in {listing(outputs)}. Pass a "
                "function that calls the session and returns the one to explain."
            )
        self.classes = self.graph.classes(self.output, self.label)
        self.numbers_labels = self.label is not None and self.graph.numbers_labels(self.label)
        # This also finds the link of two classes whose first chance is 1 less the second.
        passed = ("Normalizer", "Concat", "Reshape")
        self.link, self.linker = self.graph.link(self.output, *passed)
        self.factor = self.graph.source(self.output, *passed)[1]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_own_graph is False:
            raise ValueError(
                f"{_OTHER_GRAPH}So it cannot be pickled or sent to a cluster. Pass a ModelProto "
                "that holds the session's weights."
            )
        return type(self), (self.proto,)

    def predict(self, batch: Any) -> Array:
        outputs = self.run(self.output, batch)
        if self.is_own_graph is None:
            self._check_graph(self.feed(batch))
        return outputs

    __call__ = predict

    def labels(self, batch: Any) -> Array:
        labels = self.run(str(self.label), batch)
        return np.choose(labels, np.asarray(self.classes)) if self.numbers_labels else labels

    def _check_graph(self, tensors: dict[str, Array]) -> None:
        """Read nothing from a graph that is not the session's. Classes and texts have no other source."""
        try:
            self.is_own_graph = self._answers_as(_open_session(self.proto), tensors)
        except ValueError:
            self.is_own_graph = False
        else:
            takes_text = any(one.dtype.kind == "O" for one in self.inputs)
            is_read = self.classes is not None or takes_text
            if not self.is_own_graph and is_read and self.session._model_path:
                raise ValueError(f"{_OTHER_GRAPH}Pass a function that calls the session.")
        if not self.is_own_graph and (self.session._model_path or self.factor != 1):
            self.link = "unknown"

    def _answers_as(self, other: Any, tensors: dict[str, Array]) -> bool:
        """Compare on these rows, on mixtures of their cells, and on numbers far from them."""
        rng = np.random.default_rng(0)
        given = {
            name: np.resize(one, (_TRIED_ROWS, *one.shape[1:])) for name, one in tensors.items()
        }
        mixed = {name: rng.permuted(one, axis=0) for name, one in given.items()}
        far = {name: _scattered(one, rng) for name, one in mixed.items()}
        for rows in (given, mixed, far):
            try:
                own = self._run(self.session, self.output, rows)
            except ValueError:  # It may take only the codes that it knows.
                continue
            try:
                theirs = self._run(other, self.output, rows)
            except (ValueError, KeyError):
                return False
            slack = 1e-5 * np.abs(own[np.isfinite(own)]).mean() if np.isfinite(own).any() else 0
            if own.shape != theirs.shape or not np.allclose(own, theirs, 1e-4, slack, True):
                return False
        return True

    def feed(self, batch: Any) -> dict[str, Array]:
        return feed(self.inputs, native_of(batch), self._texts)

    def run(self, output: str, batch: Any, *, is_raw: bool = False) -> Array:
        """Give an output or, with `is_raw`, any tensor before the link. Batches may have a fixed size."""
        if is_raw and output not in self._inner:
            self._inner[output] = _open_session(self._cut_at(output))
        session = self._inner[output] if is_raw else self.session
        return self._run(session, output, self.feed(batch))

    def _run(self, session: Any, output: str, tensors: dict[str, Array]) -> Array:
        n_rows = len(tensors[self.inputs[0].name])
        calls = [tensors]
        if size := self.inputs[0].batch_size:
            padded = np.arange(n_rows + -n_rows % size).reshape(-1, size) % n_rows
            calls = [{name: one[rows] for name, one in tensors.items()} for rows in padded]
        try:
            parts = [session.run([output], call)[0] for call in calls]
        except Exception as error:
            raise ValueError(f"onnxruntime refused these rows: {first_line(error)}") from error
        if isinstance(parts[0], list) and self.classes is not None:
            keys = self.classes.tolist()
            parts = [[[row[key] for key in keys] for row in part] for part in parts]
        found = np.concatenate(parts)
        if found.shape[1:] == (1,):  # Exporters may lay several targets end to end.
            found = found.reshape(len(calls) * (size or n_rows), -1)
        return found[:n_rows] if size else found

    def margins(self, batch: Any) -> Array | None:
        """Give the scores before a sigmoid or softmax. Two classes have that of the second."""
        if self.link not in ("LOGISTIC", "SOFTMAX") or self.is_own_graph is False:
            return None
        node = self.linker
        name = node.input[0] if node.op_type in ("Sigmoid", "Softmax") else node.output[-1]
        raw = self.run(name, batch, is_raw=True)
        is_pair = self.link == "LOGISTIC" and node.op_type.endswith("Classifier")
        return raw[:, 1:] if is_pair and raw.shape[1] == 2 else raw

    def _cut_at(self, tensor: str) -> Any:
        """Copy the part of the model that makes this tensor, and take the link out of it."""
        proto = type(self.proto)()
        proto.CopyFrom(self.proto)
        del proto.graph.output[:]
        proto.graph.output.add(name=tensor)
        needed = {tensor}
        for k, node in reversed(list(enumerate(proto.graph.node))):
            if needed.isdisjoint(node.output):
                del proto.graph.node[k]
                continue
            needed.update(*(part.input for part in messages(node) if isinstance(part, type(node))))
            for one in node.attribute:
                if one.name == "post_transform" and node.output == self.linker.output:
                    one.MergeFrom(type(one)(s=b"NONE") if one.s else type(one)(i=0))
        return proto

    @cached_property
    def _texts(self) -> set[str]:
        nodes = (part for part in messages(self.proto) if hasattr(part, "op_type"))
        encoders = (node for node in nodes if node.op_type.endswith(("Encoder", "Mapper")))
        fields = (field for node in encoders for field in attributes(node).items())
        lists = (one for name, one in fields if name.endswith(("strings", "keys_tensor")))
        return {text for one in lists for text in one}


def _scattered(tensor: Array, rng: np.random.Generator) -> Array:
    """Move a quarter of the floats, and leave a few out."""
    if tensor.dtype.kind != "f":
        return tensor
    shape = tensor.shape
    moved = tensor * rng.normal(1, 2, shape) + rng.normal(size=shape)
    moved[rng.random(shape) < 0.2 / tensor[0].size] = np.nan
    with np.errstate(over="ignore"):
        return np.where(rng.random(shape) < 0.25, moved, tensor).astype(tensor.dtype)
