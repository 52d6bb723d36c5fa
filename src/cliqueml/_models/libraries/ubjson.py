"""Decode XGBoost's binary export, which loads several times faster than its JSON."""

import struct
from typing import Any

import numpy as np

from cliqueml._messages import Unsupported

_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_NUMBERS = {marker[0]: struct.Struct(code) for marker, code in _FORMATS.items()}
_DTYPES = {marker[0]: np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END, _ARRAY, _TYPED, _STRING = b"{}[$S"
#: XGBoost writes every length as the marker "L" and eight bytes.
_length = struct.Struct(">xq").unpack_from


def decode(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker = data[at]
    at += 1
    if marker == _ARRAY and data[at] == _TYPED:
        if data[at + 1] not in _DTYPES:
            raise Unsupported(f"the value type {chr(data[at + 1])!r} is not known")
        dtype = _DTYPES[data[at + 1]]
        (n,) = _length(data, at + 3)
        return np.frombuffer(data, dtype, n, at + 12), at + 12 + n * dtype.itemsize
    if marker == _STRING:
        end = at + 9 + _length(data, at)[0]
        return data[at + 9 : end].decode(errors="replace"), end
    if marker == _OBJECT:
        fields = {}
        while data[at] != _END:
            end = at + 9 + _length(data, at)[0]
            key = data[at + 9 : end].decode()
            fields[key], at = _value(data, end)
        return fields, at + 1
    if marker == _ARRAY:
        items = []
        (n,) = _length(data, at + 1)
        at += 10
        for _ in range(n):
            item, at = _value(data, at)
            items.append(item)
        return items, at
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    if marker not in _NUMBERS:
        raise Unsupported(f"the value type {chr(marker)!r} is not known")
    return _NUMBERS[marker].unpack_from(data, at)[0], at + _NUMBERS[marker].size
