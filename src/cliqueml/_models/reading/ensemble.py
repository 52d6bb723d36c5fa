"""The one format that every library's trees are read into."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from cliqueml._messages import Unsupported
from cliqueml._question.links import Link
from cliqueml._typing import Array

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, end to end. Children are positions in these arrays.

    At a numeric node a row goes left when ``x <= threshold``. `level_sets` maps each categorical
    node to (whether each code goes left, whether any other code does). NaN always follows
    `missing_left`.

    Tree ``t`` adds its leaf's row of `values` to the raw outputs from ``first_output[t]`` on.
    """

    roots: Array
    column: Array  # -1 at a leaf
    threshold: Array
    left: Array
    right: Array
    missing_left: Array
    values: Array
    first_output: Array
    level_sets: dict[int, tuple[Array, bool]] = field(default_factory=dict)

    def digest(self) -> str:
        parts = (self.column, self.threshold[self.column >= 0], self.values[self.column < 0])
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def check_known(what: str, found: Iterable[Any], known: Iterable[Any]) -> None:
    """Refuse a field, parameter or kind that a reader has not seen, since it may change the output."""
    if unknown := set(found).difference(known):
        raise Unsupported(f"the {what} {min(unknown, key=str)!r} is not known")


def look_up(what: str, name: str, known: Mapping[str, _Value]) -> _Value:
    check_known(what, [name], known)
    return known[name]


def unpack_bits(words: Array, count: int | None = None) -> Array:
    """Unpack bitsets of 32-bit words along the last axis."""
    octets = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=count, bitorder="little").astype(bool)


def join_trees(
    sizes: Sequence[int] | Array,
    *,
    column: Array,
    threshold: Array,
    left: Array,
    right: Array,
    missing_left: Array,
    values: Array,
    first_output: Array | int = 0,
    level_sets: dict[int, tuple[Array, bool]] | None = None,
) -> Trees:
    """Build `Trees` from nodes whose children count from their own tree's root (-1 at a leaf)."""
    if not len(sizes):
        raise Unsupported("the model has no trees")
    roots = (np.cumsum(sizes) - sizes).astype(np.int32)
    offset = np.repeat(roots, sizes)
    return Trees(
        roots=roots,
        column=np.where(left < 0, -1, column).astype(np.int32),
        threshold=np.asarray(threshold, dtype=np.float64),
        left=left.astype(np.int32) + offset,
        right=right.astype(np.int32) + offset,
        missing_left=missing_left.astype(bool),
        values=np.ascontiguousarray(values, dtype=np.float64).reshape(len(left), -1),
        first_output=np.full(len(roots), first_output, dtype=np.int32),
        level_sets=level_sets or {},
    )


@dataclass(frozen=True)
class Ensemble:
    """A model as ``link(base + sum of leaves)``, or of their mean with `average`.

    `read_input` turns what the model takes, or a `Table` of it, into a 2-D array or sparse matrix,
    cast as the library casts it. `sources` gives the input column behind each of its columns, where they
    differ. `blank` marks the further values that the library reads as missing, given a dense
    matrix and its column numbers. `tolerance` is the relative rounding error of the library's own prediction.
    """

    trees: Trees
    base: Array
    link: Link
    read_input: Callable[[Any], Any]
    n_columns: int
    average: bool = False
    absent_is_missing: bool = False
    sources: Array | None = None
    n_inputs: int | None = None  # Where `read_input` changes the number of columns.
    blank: Callable[[Array, Array], Array] | None = None
    tolerance: float = 1e-9

    def dense_columns(self, matrix: Any, columns: Array) -> Array:
        """Give these columns of what `read_input` returned, as the trees see them."""
        if matrix.shape[1] != self.n_columns:
            raise Unsupported(f"the trees take {self.n_columns} columns, not {matrix.shape[1]}")
        if scipy.sparse.issparse(matrix):
            stored = matrix.tocsr()[:, columns].tocoo()
            stored.sum_duplicates()
            dense = np.full(stored.shape, np.nan if self.absent_is_missing else 0.0)
            dense[stored.row, stored.col] = stored.data
        else:
            dense = matrix if len(columns) == self.n_columns else matrix[:, columns]
        return dense if self.blank is None else np.where(self.blank(dense, columns), np.nan, dense)
