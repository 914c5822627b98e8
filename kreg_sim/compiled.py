"""The one door to numba: the `compiled` decorator, and `Lanes`, four floats handled as one value.

The hot loops are only a few numbers long, which is too short for the compiler to vectorise them unaided.
`load` and `store` take an index into the array's flat memory and check no bounds.
"""

import multiprocessing
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSED = ("contract",)
_OPTIONS: dict[str, Any] = {"fastmath": set(_FUSED), "error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
# numba's disk cache notices edits to a function's own file alone. Compiled code takes functions and constants
# from these too, so their digest goes into the name that the cache is filed under.
_SHARED = (
    "compiled.py",
    "lane_math.py",
    "smoothing/kernels.py",
    *(f"smoothing/sums/{name}.py" for name in ("bells", "frames", "geometry", "request")),
)
_SHARED_DIGEST = sha256(b"".join((Path(__file__).parent / name).read_bytes() for name in _SHARED)).hexdigest()[:8]


def inlined(function: Callable[..., Any]) -> Any:
    """For a step of a compiled loop. Constant arguments are folded into it where it is used. Pass them as
    np.int64, or numba compiles it anew for each value."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """For a function that only compiled code calls, and that makes and returns no array. With no references to
    count, it compiles sooner."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


class _ForgivingCache(FunctionCache):
    """A damaged or unwritable cache costs a recompile, and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba would first load all that it needs to compile, which takes far longer than a small study.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += f"_{_SHARED_DIGEST}"
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def compiled_in_place(function: Callable[..., Any]) -> Any:
    """For one that makes no array. It has no references to count, so taking a slice in a loop costs nothing."""
    return compiled(function, _nrt=False)


class _Announcement(event.Listener):
    """Explains the pause on first use."""

    pending = True

    def on_start(self, started: Any) -> None:
        speaks_for_all = multiprocessing.current_process().name in ("MainProcess", "LokyProcess-1", "ForkProcess-1")
        if self.pending and speaks_for_all and started.data["dispatcher"].py_func.__module__.startswith("kreg_sim"):
            self.pending = False
            print("kreg_sim: compiling for this machine, once; this takes some seconds", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcement())


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _vector(builder: Any, values: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.Constant(ir.IntType(32), lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def lanes(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return _LANES(*[types.float64] * LANES), lambda _, builder, __, values: _vector(builder, values)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), lambda _, builder, __, values: _vector(builder, list(values) * LANES)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """One element by flat index, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(builder.gep(data, [arguments[1]]))

    return array.dtype(array, types.intp), build


def _split(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(LANES)]


@intrinsic
def apart(typing: Any, value: Any) -> Any:
    """The lanes as a tuple of floats."""
    floats = types.containers.UniTuple(types.float64, LANES)
    return floats(_LANES), lambda context, builder, _, values: context.make_tuple(
        builder, floats, _split(builder, values[0])
    )


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = _split(builder, arguments[0])
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_LANES), build


def _shuffled(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), LANES), picks))


_EVEN_AND_ODD, _LOW_AND_HIGH = ([0, 4, 2, 6], [1, 5, 3, 7]), ([0, 1, 4, 5], [2, 3, 6, 7])


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each one's lanes, side by side. It costs little more than one `total`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def folded(a: Any, b: Any, both_picks: Any) -> Any:
            return builder.fadd(*(_shuffled(builder, a, b, picks) for picks in both_picks))

        a, b, c, d = arguments
        return folded(folded(a, b, _EVEN_AND_ODD), folded(c, d, _EVEN_AND_ODD), _LOW_AND_HIGH)

    return _LANES(*[_LANES] * LANES), build


@intrinsic
def transposed(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A tuple: the first lane of each, the second of each, and so on."""
    four = types.containers.UniTuple(_LANES, LANES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = arguments
        pairs = [(_shuffled(builder, a, b, picks), _shuffled(builder, c, d, picks)) for picks in _EVEN_AND_ODD]
        columns = [_shuffled(builder, *pair, picks) for picks in _LOW_AND_HIGH for pair in pairs]
        return context.make_tuple(builder, four, columns)

    return four(*[_LANES] * LANES), build


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def lesser(typing: Any, a: Any, b: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _, builder, __, values: _lesser(builder, *values)


@intrinsic
def smallest(typing: Any, value: Any) -> Any:
    """The least of the lanes."""
    return types.float64(_LANES), lambda _, builder, __, values: reduce(
        partial(_lesser, builder), _split(builder, values[0])
    )


@intrinsic
def magnitude(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fabs.v4f64"), arguments)

    return _LANES(_LANES), build


@intrinsic
def as_exponent(typing: Any, value: Any) -> Any:
    """The floats whose exponents are the lowest bits of these."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.VectorType(ir.IntType(64), LANES)
        shifted = builder.shl(builder.bitcast(arguments[0], whole), ir.Constant(whole, [52] * LANES))
        return builder.bitcast(shifted, _VECTOR)

    return _LANES(_LANES), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda a, b: _LANES if a == b == _LANES else None

    @lower_builtin(operation, _LANES, _LANES)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FUSED)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
