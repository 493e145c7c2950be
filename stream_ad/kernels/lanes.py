"""Sixteen float32 values that compiled code handles as one number, with `+`, `-` and `*`.

numba unrolls a loop this short into scalar code rather than vectorise it. LLVM maps the explicit vector
onto whichever registers the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # its declared type counts the typing context as an argument

LANES = 16  # the widest register in common use
CACHE_LINE = 64  # in bytes; a vector that straddles two costs two accesses
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("float32_lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _holds_float32(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, operands: Any, stride: int) -> Any:
    first = context.make_array(signature.args[0])(context, builder, operands[0]).data
    element = builder.gep(first, [builder.mul(operands[1], operands[1].type(stride))])
    return builder.bitcast(element, _VECTOR.as_pointer())


def _loader(stride: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return builder.load(_address(context, builder, signature, operands, stride), align=4)

        return (_lanes(array, types.intp), emit) if _holds_float32(array) else None

    return load


load = _loader(LANES)
"""`array.reshape(-1, LANES)[index]`, of a C-contiguous float32 array."""
load_from = _loader(1)
"""`array.ravel()[index : index + LANES]`."""


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.reshape(-1, LANES)[index] = value`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        builder.store(operands[2], _address(context, builder, signature, operands, LANES), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _lanes), emit) if _holds_float32(array) else None


@intrinsic
def lane_max(typing: Any, lanes: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        value, index = operands[0], ir.IntType(32)
        for half in (8, 4, 2, 1):
            partners = ir.VectorType(index, LANES)([lane ^ half for lane in range(LANES)])
            other = builder.shuffle_vector(value, value, partners)
            value = builder.select(builder.fcmp_ordered(">", value, other), value, other)
        return builder.extract_element(value, index(0))

    return types.float32(_lanes), emit


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), operands[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left > right, then, otherwise)`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *operands[:2]), *operands[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit
