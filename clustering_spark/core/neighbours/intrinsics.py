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

# Numbers at a time. More would not fit in the 16 registers of AVX2.
_WIDTH = 16
_FLOATS = ir.VectorType(ir.DoubleType(), _WIDTH)


class _Vectors:
    """Writes the instructions for one call, whose first argument is the points as columns."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values = signature.args, values

    def array(self, argument: int) -> Any:
        make = self.context.make_array(self.kinds[argument])
        return make(self.context, self.builder, self.values[argument])

    def address(self, argument: int, *index: Any) -> Any:
        kind, array = self.kinds[argument], self.array(argument)
        return cgutils.get_item_pointer(self.context, self.builder, kind, array, index)

    def run_at(self, argument: int, *index: Any) -> Any:
        return self.builder.bitcast(self.address(argument, *index), _FLOATS.as_pointer())

    def repeated(self, value: Any) -> Any:
        first = self.builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), _WIDTH)(None)
        return self.builder.shuffle_vector(first, first, everywhere)

    def squared_distances(self, start: Any, target: Callable[[Any, Any], Any]) -> Any:
        """From the points at `start` to target(axis, their values on it)."""
        builder = self.builder
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        with cgutils.for_range(builder, builder.extract_value(self.array(0).shape, 0)) as axis:
            points = builder.load(self.run_at(0, axis.index, start), align=8)
            gaps = builder.fsub(points, target(axis.index, points))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gaps, gaps)), total)
        return builder.load(total)

    def within(self, count: Any, measure: Callable[[Any], tuple[Any, Any]]) -> Any:
        """A bit for each of `count` points. measure(offset) gives distances and their limits."""
        builder, word = self.builder, ir.IntType(LEAF)
        bits = cgutils.alloca_once_value(builder, word(0))
        with cgutils.for_range_slice(builder, word(0), count, word(_WIDTH)) as (offset, _):
            near = builder.bitcast(builder.fcmp_ordered("<=", *measure(offset)), ir.IntType(_WIDTH))
            placed = builder.shl(builder.zext(near, word), offset)
            builder.store(builder.or_(builder.load(bits), placed), bits)
        wanted = builder.lshr(word(-1), builder.sub(word(LEAF), count))
        return builder.and_(builder.load(bits), wanted)


def _scan(
    typing: Any, columns: Any, start: Any, count: Any, query: Any, limit: Any, squared: Any
) -> Any:
    """Fill `squared` for 1 to LEAF points from `start`. Returns a bit for each within `limit`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _Vectors(context, builder, signature, values)

        def measure(offset: Any) -> tuple[Any, Any]:
            total = vectors.squared_distances(
                builder.add(values[1], offset),
                lambda axis, _: vectors.repeated(builder.load(vectors.address(3, axis))),
            )
            builder.store(total, vectors.run_at(5, offset), align=8)
            return total, vectors.repeated(values[4])

        return vectors.within(values[2], measure)

    return types.int64(columns, types.intp, types.intp, query, types.float64, squared), emit


def _scan_box(typing: Any, columns: Any, count: Any, box: Any, limits: Any) -> Any:
    """A bit for each of 1 to LEAF points whose squared distance to a box is within its limit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _Vectors(context, builder, signature, values)

        def clipped(axis: Any, points: Any) -> Any:
            for side, inside in enumerate("><"):
                wall = vectors.repeated(builder.load(vectors.address(2, axis.type(side), axis)))
                points = builder.select(builder.fcmp_ordered(inside, points, wall), points, wall)
            return points

        def measure(offset: Any) -> tuple[Any, Any]:
            limits = builder.load(vectors.run_at(3, offset), align=8)
            return vectors.squared_distances(offset, clipped), limits

        return vectors.within(values[1], measure)

    return types.int64(columns, types.intp, box, limits), emit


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
