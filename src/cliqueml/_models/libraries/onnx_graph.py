"""Follow the tensors of an ONNX graph, back from its outputs and on from its inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._typing import Array

#: The operators that apply a link, under the names that `post_transform` uses.
_LINKS = {"Exp": "EXP", "Sigmoid": "LOGISTIC", "Softmax": "SOFTMAX"}
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_CELLWISE = ("Identity", "Cast", "Scaler", "Imputer", "Binarizer", "LabelEncoder", "CategoryMapper")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_PICKERS = ("ArrayFeatureExtractor", "Gather")


def attributes(node: Any) -> dict[str, Any]:
    """Give tensors and lists as arrays, and text as `str`."""
    import onnx

    found = {}
    for one in node.attribute:
        if one.type == one.TENSOR:
            found[one.name] = onnx.numpy_helper.to_array(one.t)
        elif one.type == one.STRINGS:
            found[one.name] = np.array(list(map(bytes.decode, one.strings)), dtype=object)
        elif one.type in (one.INTS, one.FLOATS):
            found[one.name] = np.array(one.ints or one.floats)
        else:
            found[one.name] = one.s.decode() or one.i or one.f
    return found


def messages(message: Any) -> Iterator[Any]:
    """Yield a part of a model and all that is nested in it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from messages(part)


class Graph:
    def __init__(self, proto: Any) -> None:
        self.makers = {name: node for node in proto.graph.node for name in node.output}
        self.stored = {tensor.name: tensor for tensor in proto.graph.initializer}

    def constant(self, name: str) -> Array:
        import onnx

        return np.ravel(onnx.numpy_helper.to_array(self.stored[name]))

    def source(self, name: str, *passed: str) -> tuple[Any, float]:
        """Give the node behind a tensor, and the factor since. Copies and `passed` do not count."""
        factor = 1.0
        while node := self.makers.get(name):
            name, *others = sorted(node.input, key=self.stored.__contains__) or [""]
            is_scaled = node.op_type == "Mul" and others[0] in self.stored
            if is_scaled and len(self.constant(others[0])) == 1:
                factor *= float(self.constant(others[0])[0])
            elif node.op_type == "Neg":
                factor = -factor
            elif node.op_type not in ("Identity", "Cast", "ZipMap", *passed):
                break
            name = node.input[-1] if node.op_type == "Concat" else name
        return node, factor

    def link(self, name: str, *passed: str) -> tuple[str, Any]:
        """Name the link behind an output, and give the node that applies it."""
        node = self.source(name, *passed)[0]
        own = {one.name: one for one in node.attribute} if node else {}
        if (transform := own.get("post_transform")) is None:
            return _LINKS.get(node and node.op_type, "NONE"), node
        link = transform.s.decode() or _TRANSFORMS[transform.i]
        # onnxruntime skips a sigmoid or softmax of one target, against the standard.
        is_doubtful = link in _LINKS.values() and "n_targets" in own and own["n_targets"].i == 1
        return f"{link} of one target" if is_doubtful else link, node

    def classes(self, scores: str, label: str | None) -> Array | None:
        """Give the class of each column of scores, where the graph says."""
        labeller: Any = self.source(label, "Reshape")[0] if label else None
        for node in filter(None, [self.makers.get(scores), labeller]):
            for one in node.attribute:
                if one.name.startswith("classlabels") and (one.ints or one.strings):
                    return np.array(one.ints or [text.decode() for text in one.strings])
            if node.op_type in _PICKERS and node.input[0] in self.stored and node is labeller:
                return np.array(self.constant(node.input[0]).tolist())
        return None

    def numbers_labels(self, label: str) -> bool:
        """Say whether onnxruntime gives 0 and 1 for two integer classes that each have weights."""
        node = self.source(label, "Reshape")[0]
        if not node or node.op_type != "TreeEnsembleClassifier":
            return False
        numbers = {one.name: one.ints for one in node.attribute}
        return len(numbers.get("classlabels_int64s", ())) == len(set(numbers["class_ids"])) == 2

    def columns_behind(self, name: str, inputs: dict[str, Array]) -> Array:
        """Give the column of X behind each column of a tensor, given those of the `inputs`."""
        if name in inputs:
            return inputs[name]
        if (node := self.makers.get(name)) is None:
            raise Unsupported("its trees take a constant")
        kind = node.op_type
        options = attributes(node)
        first = self.columns_behind(node.input[0], inputs)
        fixed = self.constant(node.input[-1]) if node.input[-1] in self.stored else None
        if kind == "Concat" and options["axis"] != 0:
            return np.hstack([first, *(self.columns_behind(one, inputs) for one in node.input[1:])])
        if kind == "OneHotEncoder" and len(first) == 1:
            return first.repeat(len(options.get("cats_strings", options.get("cats_int64s", ()))))
        if fixed is not None and kind in _PICKERS and options.get("axis", kind != "Gather"):
            return np.asarray(first[fixed])
        keeps_rows = kind == "Reshape" and fixed is not None and len(fixed) <= 2
        if kind in _CELLWISE or keeps_rows or (kind in _ARITHMETIC and fixed is not None):
            return first
        raise Unsupported(f"the operator {kind} before its trees may mix columns")
