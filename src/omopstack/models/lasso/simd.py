"""Four float64 numbers in one register, for Numba kernels. Numba does not vectorise gathers and scatters itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Quad(types.Type):
    def __init__(self) -> None:
        super().__init__("Quad")


register_model(_Quad)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_QUAD = _Quad()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    place = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [place]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    """The four numbers from `place` on, in a contiguous float64 array counted as if flat. No bounds are checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _QUAD(array, place), emit


@intrinsic
def store(_: Any, array: Any, place: Any, quad: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.void(array, place, quad), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """One number in all four lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        quad = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            quad = builder.insert_element(quad, args[0], ir.IntType(32)(lane))
        return quad

    return _QUAD(types.float64), emit


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return _QUAD(left, right), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    return _QUAD(left, right), lambda context, builder, signature, args: builder.fmul(*args)
