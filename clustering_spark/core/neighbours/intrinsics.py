"""Machine instructions for the tree's leaves that numba does not offer.

Its loops keep the running sums of a scan in memory; here they are in vector registers, which
LLVM fits to whatever width the processor has. They are built with numba's internal `cgutils`;
`leaf` has the same functions in plain numba.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clustering_spark.core.neighbours.leaf import LEAF

_FLOATS = ir.VectorType(ir.DoubleType(), LEAF)


class _Vectors:
    """Writes instructions on LEAF numbers at a time, for the arguments of one call."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = (
            context,
            builder,
            signature.args,
            values,
        )

    def array(self, argument: int) -> Any:
        make = self.context.make_array(self.kinds[argument])
        return make(self.context, self.builder, self.values[argument])

    def address(self, argument: int, *index: Any) -> Any:
        places = [cgutils.intp_t(at) if isinstance(at, int) else at for at in index]
        kind, array = self.kinds[argument], self.array(argument)
        return cgutils.get_item_pointer(self.context, self.builder, kind, array, places)

    def run_at(self, argument: int, *index: Any) -> Any:
        return self.builder.bitcast(self.address(argument, *index), _FLOATS.as_pointer())

    def repeated(self, value: Any) -> Any:
        first = self.builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LEAF)(None))

    def squared_distances(self, start: Any, target: Callable[[Any, Any], Any]) -> Any:
        """From the first argument's columns, at `start`, to target(axis, their values)."""
        builder = self.builder
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        with cgutils.for_range(builder, builder.extract_value(self.array(0).shape, 0)) as axis:
            points = builder.load(self.run_at(0, axis.index, start), align=8)
            gaps = builder.fsub(points, target(axis.index, points))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gaps, gaps)), total)
        return builder.load(total)

    def within(self, squared: Any, limits: Any) -> Any:
        near = self.builder.fcmp_ordered("<=", squared, limits)
        return self.builder.bitcast(near, ir.IntType(LEAF))


def _scan(
    typing: Any, columns: Any, start: Any, query: Any, squared_radius: Any, squared: Any
) -> Any:
    """Fill `squared` for the LEAF points columns[:, start:]. Returns a bit for each in reach."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _Vectors(context, builder, signature, values)
        total = vectors.squared_distances(
            values[1], lambda axis, _: vectors.repeated(builder.load(vectors.address(2, axis)))
        )
        builder.store(total, vectors.run_at(4, 0), align=8)
        return vectors.within(total, vectors.repeated(values[3]))

    return types.int64(columns, types.intp, query, types.float64, squared), emit


def _scan_box(typing: Any, columns: Any, box: Any, limits: Any) -> Any:
    """A bit for each of LEAF points whose squared distance to a box is within its own limit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _Vectors(context, builder, signature, values)

        def clipped(axis: Any, points: Any) -> Any:
            for side, inside in enumerate("><"):
                wall = vectors.repeated(builder.load(vectors.address(1, side, axis)))
                points = builder.select(builder.fcmp_ordered(inside, points, wall), points, wall)
            return points

        total = vectors.squared_distances(0, clipped)
        return vectors.within(total, builder.load(vectors.run_at(2, 0), align=8))

    return types.int64(columns, box, limits), emit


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
scan_box = intrinsic(_scan_box)
prefetch = intrinsic(_prefetch)
lowest_bit = intrinsic(_lowest_bit)
