"""Machine instructions for the tree's leaves that numba does not offer.

Its loops keep the running sums of a scan in memory; here they are in vector registers, which
LLVM fits to whatever width the processor has. They are built with numba's internal `cgutils`;
`leaf` has the same functions in plain numba.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clustering_spark.core.neighbours.leaf import LEAF

_FLOATS = ir.VectorType(ir.DoubleType(), LEAF)


def _scan(
    typing: Any, columns: Any, start: Any, query: Any, squared_radius: Any, squared: Any
) -> Any:
    """Fill `squared` for the LEAF points columns[:, start:]. Returns a bit for each in reach."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(argument: int, *index: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _FLOATS.as_pointer())

        def repeated(value: Any) -> Any:
            first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LEAF)(None))

        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        dim = context.make_array(query)(context, builder, values[2]).nitems
        with cgutils.for_range(builder, dim) as axis:
            points = builder.load(as_vector(address(0, axis.index, values[1])), align=8)
            gaps = builder.fsub(points, repeated(builder.load(address(2, axis.index))))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gaps, gaps)), total)
        builder.store(builder.load(total), as_vector(address(4, dim.type(0))), align=8)
        near = builder.fcmp_ordered("<=", builder.load(total), repeated(values[3]))
        return builder.bitcast(near, ir.IntType(LEAF))

    return types.int64(columns, types.intp, query, types.float64, squared), emit


def _lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _prefetch(typing: Any, values: Any, at: Any) -> Any:
    """Start to load values[at] into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(values)(context, builder, arguments[0])
        item = cgutils.get_item_pointer(context, builder, values, array, arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read_and_keep = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), *to_read_and_keep])

    return types.none(values, types.intp), emit


scan = intrinsic(_scan)
prefetch = intrinsic(_prefetch)
lowest_bit = intrinsic(_lowest_bit)
