"""Eight float32 values in one register, for loops that the compiler cannot vectorise alone.

In a kernel, `Lanes` add and multiply like arrays of length 8, and with the JIT off that is what
they are. The instructions are LLVM's own, so they compile for any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from endosift._types import Array

WIDTH = 8
Lanes: TypeAlias = Array

_Function = TypeVar("_Function", bound=Callable[..., Any])
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType("Lanes")
_FLOATS = types.Array(types.float32, 1, "C", readonly=True)


def _compiles_to(
    emit: Callable[..., Any], result: Any, *arguments: Any
) -> Callable[[_Function], _Function]:
    """Have kernels replace calls of a function by the instructions from ``emit(builder, ...)``."""

    def fits(given: Any, wanted: Any) -> bool:
        if wanted is _FLOATS:
            return (getattr(given, "dtype", 0), getattr(given, "layout", 0)) == (types.float32, "C")
        return isinstance(given, type(wanted))

    def infer(context: Any, given: Any, _: Any) -> Any:
        fit = len(given) == len(arguments) and all(map(fits, given, arguments))
        return result(*given) if fit else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        inputs = [
            context.make_array(given)(context, builder, value).data
            if wanted is _FLOATS
            else context.cast(builder, value, given, wanted)
            for value, given, wanted in zip(values, signature.args, arguments, strict=True)
        ]
        output = emit(builder, *inputs)
        return context.get_dummy_value() if result is types.none else output

    def register(function: _Function) -> _Function:
        template = type("Template", (AbstractTemplate,), {"key": function, "generic": infer})
        infer_global(function, types.Function(template))
        lower_builtin(function, *map(type, arguments))(lower)
        return function

    return register


def _address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.Constant(ir.VectorType(_INDEX, WIDTH), order))


def _spread(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _INDEX(0)), [0] * WIDTH)


def _if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _minimum(builder: Any, left: Any, right: Any) -> Any:
    return _if_less(builder, left, right, left, right)


def _bits_at_most(builder: Any, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", left, right), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _folding(combine: Callable[..., Any]) -> Callable[..., Any]:
    def fold(builder: Any, lanes: Any) -> Any:
        for half in (4, 2, 1):
            partners = _shuffle(builder, lanes, [lane ^ half for lane in range(WIDTH)])
            lanes = combine(builder, lanes, partners)
        return builder.extract_element(lanes, _INDEX(0))

    return fold


_compiles_to(ir.IRBuilder.fadd, _LANES, _LANES, _LANES)(operator.add)
_compiles_to(ir.IRBuilder.fmul, _LANES, _LANES, _LANES)(operator.mul)


@_compiles_to(lambda b, *at: b.load(_address(b, *at), align=4), _LANES, _FLOATS, types.intp)
def load(array: Array, start: int) -> Lanes:
    """Read from a C-ordered float32 array, at a flat index."""
    return array.reshape(-1)[start + np.arange(WIDTH)]


@_compiles_to(
    lambda b, data, start, lanes: b.store(lanes, _address(b, data, start), align=4),
    types.none,
    _FLOATS,
    types.intp,
    _LANES,
)
def store(array: Array, start: int, lanes: Lanes) -> None:
    """Write to a C-ordered float32 array, at a flat index."""
    array.reshape(-1)[start + np.arange(WIDTH)] = lanes


@_compiles_to(_spread, _LANES, types.float32)
def spread(value: float) -> Lanes:
    """Put one number in every lane."""
    return np.full(WIDTH, value, np.float32)


@_compiles_to(
    lambda b, data, index: _spread(b, b.load(b.gep(data, [index]))), _LANES, _FLOATS, types.intp
)
def load_one(array: Array, index: int) -> Lanes:
    """Put the number at a flat index in every lane, with no test for a negative index."""
    return spread(array.reshape(-1)[index])


@_compiles_to(_if_less, _LANES, _LANES, _LANES, _LANES, _LANES)
def if_less(left: Lanes, right: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """Choose lane by lane."""
    return np.where(left < right, then, otherwise)


@_compiles_to(_minimum, _LANES, _LANES, _LANES)
def minimum(left: Lanes, right: Lanes) -> Lanes:
    """Take the lesser value lane by lane."""
    return if_less(left, right, left, right)


@_compiles_to(_folding(ir.IRBuilder.fadd), types.float32, _LANES)
def total(lanes: Lanes) -> float:
    """Add the lanes up."""
    return float(lanes.sum())


@_compiles_to(_folding(_minimum), types.float32, _LANES)
def least(lanes: Lanes) -> float:
    """Take the least value of all lanes."""
    return float(lanes.min())


@_compiles_to(_bits_at_most, types.int64, _LANES, _LANES)
def bits_at_most(left: Lanes, right: Lanes) -> int:
    """Set bit i where lane i of `left` is at most that of `right`."""
    return int(np.packbits(left <= right, bitorder="little")[0])


@_compiles_to(lambda b, bits: b.cttz(bits, ir.IntType(1)(0)), types.int64, types.int64)
def lowest_bit(bits: int) -> int:
    """Give the place of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1
