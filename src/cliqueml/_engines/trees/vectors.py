"""Eight floats as one value in a kernel, since Numba does not vectorise masked operations itself.

`Lanes` add, subtract, multiply and divide as numbers do. Each function here is written twice: in
Python, which says what it does and runs where Numba is turned off, and in LLVM's vector types,
which LLVM lowers to whatever the processor has. Arrays are flat, and nothing checks their bounds.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cliqueml._engines.compiler import Function, Int, inlined
from cliqueml._typing import Array

LANES = 8
#: The rows that go through a kernel together. A *mask* is one word with a bit for each.
ROWS = 64
PARTS = ROWS // LANES
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def aligned_zeros(n: int, dtype: Any = np.float64) -> Array:
    """Start at a cache line, since lanes that straddle two take twice as long."""
    spare = np.zeros(n + LANES, dtype)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + n]


def _compiled_as(emit: Callable[..., Any], result: Any = _lanes) -> Callable[[Function], Function]:
    """In a kernel, let `emit` write the function's code. It gets pointers, words and lanes."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        plain = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int64)
            elif isinstance(kind, types.Float):
                value = _repeated(builder, value, LANES)
            plain.append(value)
        found = emit(builder, *plain)
        return context.get_dummy_value() if result is types.none else found

    def register(function: Function) -> Function:
        is_operator = function.__module__ != __name__

        @wraps(function)
        def result_of(*kinds: Any) -> Any:
            return None if is_operator and _lanes not in kinds else result

        type_callable(function)(lambda context: result_of)
        mixed = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
        for kinds in mixed if is_operator else [(types.VarArg(types.Any),)]:
            lower_builtin(function, *kinds)(write)
        return function

    return register


def _repeated(builder: Any, value: Any, n: int) -> Any:
    empty = ir.VectorType(value.type, n)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), n)(None))


def _place(builder: Any, array: Any, at: Any, n: int = LANES) -> Any:
    kind = ir.VectorType(array.type.pointee, n)
    return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())


_compiled_as(ir.IRBuilder.fadd)(operator.add)
_compiled_as(ir.IRBuilder.fsub)(operator.sub)
_compiled_as(ir.IRBuilder.fmul)(operator.mul)
_compiled_as(ir.IRBuilder.fdiv)(operator.truediv)


@_compiled_as(lambda builder, value: value)
def repeated(value: float) -> Lanes:
    return np.full(LANES, value)


@_compiled_as(lambda builder, array, at: builder.load(_place(builder, array, at), align=8))
def load(array: Array, at: Int) -> Lanes:
    return array[at : at + LANES].copy()


@_compiled_as(lambda code, array, at, new: code.store(new, _place(code, array, at), 8), types.none)
def store(array: Array, at: Int, lanes: Lanes) -> None:
    array[at : at + LANES] = lanes


@_compiled_as(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
def larger(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


def _emit_added(builder: Any, lanes: Any) -> Any:
    return reduce(
        builder.fadd, [builder.extract_element(lanes, _WORDS.element(k)) for k in range(LANES)]
    )


@_compiled_as(_emit_added, types.float64)
def added(lanes: Lanes) -> float:
    return float(np.cumsum(lanes)[-1])


def _emit_where(builder: Any, masks: Any, at: Any, on: Any, off: Any) -> Any:
    flags = ir.VectorType(ir.IntType(1), LANES)
    return builder.select(builder.bitcast(builder.load(builder.gep(masks, [at])), flags), on, off)


@_compiled_as(_emit_where)
def where(masks: Array, at: Int, on: Lanes, off: Lanes) -> Lanes:
    """Choose by the bits of the byte ``masks[at]``."""
    return np.where(np.unpackbits(masks[at], bitorder="little"), on, off)


def _emit_above(builder: Any, keys: Any, at: Any, shift: Any, bound: Any) -> Any:
    given = builder.load(_place(builder, keys, at, ROWS), align=8)
    shifted = builder.add(given, _repeated(builder, shift, ROWS))
    is_above = builder.icmp_signed(">", shifted, _repeated(builder, bound, ROWS))
    return builder.bitcast(is_above, at.type)


@_compiled_as(_emit_above, types.int64)
def above(keys: Array, at: Int, shift: Int, bound: Int) -> Int:
    """Give the mask of ``key + shift > bound`` for `ROWS` integer keys. The sum wraps round."""
    is_above = keys[at : at + ROWS] + shift > bound
    return np.packbits(is_above, bitorder="little").view(np.int64)[0]


@_compiled_as(lambda builder, word: builder.cttz(word, ir.IntType(1)(0)), types.int64)
def lowest_bit(word: Int) -> Int:
    return (int(word) & -int(word)).bit_length() - 1


@_compiled_as(ir.IRBuilder.ctpop, types.int64)
def count_bits(word: Int) -> Int:
    return (int(word) % 2**64).bit_count()


def _emit_multiply_add(builder: Any, *terms: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f64")
    return builder.call(fused, terms)


@_compiled_as(_emit_multiply_add)
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a * b + c


#: Adding this rounds a float to a whole number, and leaves its biased exponent in the lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023


def _emit_power(builder: Any, rounded: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(rounded, _WORDS), _WORDS(52)), _FLOATS)


@_compiled_as(_emit_power)
def _power_of_two(rounded: Lanes) -> Lanes:
    return np.exp2(rounded - _ROUNDER)


#: The logarithm of 2 in two parts, of which the first gives exact products.
_LOG_2 = (0.693359375, -2.1219444005469057e-4)
_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@inlined
def exp(x: Lanes) -> Lanes:
    """Give ``2ⁿ exp(x − n log 2)`` by a series, to a few units in the last place, for ``|x| < 700``."""
    x = 0.0 - larger(0.0 - larger(x, -700.0), -700.0)
    rounded = x * math.log2(math.e) + _ROUNDER
    n = rounded - _ROUNDER
    rest = x - n * _LOG_2[0] - n * _LOG_2[1]
    total = repeated(0.0)
    for coefficient in _SERIES:
        total = multiply_add(total, rest, coefficient)
    return total * _power_of_two(rounded)
