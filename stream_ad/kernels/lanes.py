"""Sixteen float32 values that compiled code handles as one number, with `+`, `-` and `*`.

numba unrolls a loop this short into scalar code rather than vectorise it. LLVM maps the explicit vector
onto whichever registers the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16  # the widest register in common use
CACHE_LINE = 64  # in bytes; a vector that straddles two costs two accesses
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("float32_lanes")
_rows = types.Array(types.float32, 2, "C")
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


def _address(context: Any, builder: Any, rows: Any, index: Any) -> Any:
    first = context.make_array(_rows)(context, builder, rows).data
    return builder.gep(builder.bitcast(first, _VECTOR.as_pointer()), [index])


@intrinsic
def load(typing: Any, rows: Any, index: Any) -> Any:
    """`rows[index]`, of a C-contiguous float32 array with `LANES` columns."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(_address(context, builder, *operands), align=4)

    return _lanes(_rows, types.intp), emit


@intrinsic
def store(typing: Any, rows: Any, index: Any, value: Any) -> Any:
    """`rows[index] = value`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        builder.store(operands[2], _address(context, builder, *operands[:2]), align=4)
        return context.get_dummy_value()

    return types.none(_rows, types.intp, _lanes), emit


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
