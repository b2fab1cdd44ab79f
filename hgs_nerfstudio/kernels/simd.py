"""Sixteen floats as one Numba value, which LLVM maps onto whatever vector registers the CPU has.

Numba's automatic vectoriser gives up on the short, branching loops of a rasteriser. With `Lanes`, kernels read as
scalar code and always run as vector code. Plain numbers mix in and are broadcast. Comparisons give `Flags`.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
Lanes = Any
Flags = Any

_I32 = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_I32, WIDTH)
_FUSE = ("contract",)

inlined = njit(forceinline=True, error_model="numpy")
kernel = njit(parallel=True, cache=True, nogil=True, error_model="numpy")
# For short loops, which threads would speed up little, and make ten times slower to compile.
serial_kernel = njit(cache=True, nogil=True, error_model="numpy")


class _VectorType(types.Type):
    pass


_lanes, _flags = _VectorType("Lanes"), _VectorType("Flags")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else ir.VectorType(ir.IntType(1), WIDTH))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTEGERS, list(order)))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _VectorType):
        return value
    single = builder.insert_element(_FLOATS(ir.Undefined), context.cast(builder, value, kind, types.float32), _I32(0))
    return _shuffle(builder, single, single, [0] * WIDTH)


def _lowering(emit: Callable) -> Callable:
    """Code generation for `emit(builder, *vectors)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(
            builder, *(_broadcast(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        )

    return lower


def _llvm(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [value])

    return emit


def _binary(function: Callable, result: _VectorType, emit: Callable) -> None:
    def typer(left: Any, right: Any) -> _VectorType | None:
        return result if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    type_callable(function)(lambda context: typer)
    for pair in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *pair)(_lowering(emit))


def _unary(function: Callable, emit: Callable) -> None:
    type_callable(function)(lambda context: lambda value: _lanes if value == _lanes else None)
    lower_builtin(function, _VectorType)(_lowering(emit))


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _binary(_function, _lanes, lambda b, x, y, op=_instruction: getattr(b, op)(x, y, flags=_FUSE))
for _function, _symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">=")):
    _binary(_function, _flags, lambda b, x, y, symbol=_symbol: b.fcmp_ordered(symbol, x, y))
_binary(operator.and_, _flags, lambda b, x, y: b.and_(x, y))
_unary(operator.neg, lambda b, x: b.fneg(x))
_unary(abs, _llvm("fabs"))


def _on_one(emit: Callable) -> Any:
    return intrinsic(lambda typing, value: (_lanes(value), _lowering(emit)))


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * WIDTH)), _FLOATS)


spread = _on_one(lambda b, x: x)
sqrt, floor, ceil = _on_one(_llvm("sqrt")), _on_one(_llvm("floor")), _on_one(_llvm("ceil"))
_two_to = _on_one(_power_of_two)
_bits = _on_one(lambda b, x: b.sitofp(b.bitcast(x, _INTEGERS), _FLOATS))


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return _lanes(), _lowering(lambda b: _FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def where(typing: Any, flags: Any, yes: Any, no: Any) -> Any:
    return _lanes(flags, yes, no), _lowering(lambda b, *values: b.select(*values))


@intrinsic
def any_lane(typing: Any, flags: Any) -> Any:
    word = ir.IntType(WIDTH)
    return types.boolean(flags), _lowering(lambda b, x: b.icmp_unsigned("!=", b.bitcast(x, word), word(0)))


@intrinsic
def fold(typing: Any, first: Any, second: Any) -> Any:
    """Sums of neighbouring lanes: those of `first`, then those of `second`."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.fadd(*(_shuffle(builder, x, y, range(parity, 2 * WIDTH, 2)) for parity in (0, 1)))

    return _lanes(first, second), _lowering(emit)


def _element(context: Any, builder: Any, signature: Any, values: Any, index: Any) -> Any:
    """The address of a flat index into the first argument, a contiguous array."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [index])


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _element(context, builder, signature, values, values[1])
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _lanes(array, types.intp), lower


@intrinsic
def load_twelve(typing: Any, array: Any, start: Any) -> Any:
    """Four pixels' colours. The last lanes repeat the first, so nothing is read past an image's end."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, kind = _element(context, builder, signature, values, values[1]), ir.VectorType(ir.FloatType(), 12)
        found = builder.load(builder.bitcast(address, kind.as_pointer()), align=4)
        return _shuffle(builder, found, found, [lane % 12 for lane in range(WIDTH)])

    return _lanes(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _element(context, builder, signature, values, values[1])
        builder.store(values[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, _lanes), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching a flat index into the cache."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_element(context, builder, signature, values, values[1]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), lower


def _cells(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """For arguments (table, rows, column), the address of each lane's cell."""
    table = context.make_array(signature.args[0])(context, builder, values[0])
    columns = builder.extract_value(table.shape, 1)
    for lane in range(WIDTH):
        row = builder.extract_value(values[1], lane)
        yield _I32(lane), builder.gep(table.data, [builder.add(builder.mul(row, columns), values[2])])


@intrinsic
def gather(typing: Any, table: Any, rows: Any, column: Any) -> Any:
    """table[rows, column], for a tuple of rows."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _FLOATS(ir.Undefined)
        for lane, address in _cells(context, builder, signature, values):
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return _lanes(table, rows, types.intp), lower


@intrinsic
def scatter(typing: Any, table: Any, rows: Any, column: Any, value: Any) -> Any:
    """table[rows, column] = value."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, address in _cells(context, builder, signature, values):
            builder.store(builder.extract_element(values[3], lane), address)

    return types.void(table, rows, types.intp, _lanes), lower


@intrinsic
def rows_from(typing: Any, start: Any, count: Any) -> Any:
    """The tuple start, start + 1, …; the last of `count` rows repeats to fill it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, end = values
        last, rows = builder.sub(end, end.type(1)), [builder.add(first, first.type(lane)) for lane in range(WIDTH)]
        rows = [builder.select(builder.icmp_signed("<", row, end), row, last) for row in rows]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(types.intp, WIDTH)(types.intp, types.intp), lower


@intrinsic
def take(typing: Any, indices: Any, rows: Any) -> Any:
    """indices[rows], for a tuple of rows."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = (builder.extract_value(values[1], lane) for lane in range(WIDTH))
        found = [builder.load(_element(context, builder, signature, values, pick)) for pick in picks]
        return context.make_tuple(builder, signature.return_type, found)

    return rows(indices, rows), lower


@inlined
def least(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


@inlined
def most(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


@inlined
def clipped(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """NaN gives `low`."""
    return least(most(x, low), high)


@inlined
def exp2(x: Lanes) -> Lanes:
    """2^x to a relative error of 2e-7, for x clipped to ±60."""
    x = clipped(x, -60.0, 60.0)
    whole = floor(x + 0.5)
    f = x - whole
    series = 0.0555033 + f * (0.00967554 + f * 0.00134004)
    return (1.0 + f * (0.693147188 + f * (0.2402212 + f * series))) * _two_to(whole)


@inlined
def exp(x: Lanes) -> Lanes:
    return exp2(x * 1.4426950408889634)


@inlined
def log_bound(x: Lanes) -> Lanes:
    """An upper bound on ln x, within 0.06, read off the float's bits."""
    return (_bits(x) * 2.0**-23 - 126.913) * 0.6931472


@inlined
def log(x: Lanes) -> Lanes:
    """By one of Halley's steps from the bound, which leaves an error of 2e-5."""
    guess = log_bound(x)
    return guess + 2.0 * (x - exp(guess)) / (x + exp(guess))
