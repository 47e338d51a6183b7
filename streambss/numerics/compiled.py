"""How every hot loop is compiled, and how it keeps its state."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, cast, get_args

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64  # bytes

Records = NDArray[np.void]
"""An array of `Record`s, as Python sees it: by the names of its fields."""

# Without `forceinline`, a callee may be linked from one copy after compiling and from another after loading the
# cache. Their sums are ordered differently, so the first run would differ from the rest.
_OPTIONS = {
    "forceinline": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk and release the GIL.

    Sums may be reordered and fused, so that they vectorise. NaN and infinity keep their meaning.
    """
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def bare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that neither makes nor returns an array, and so need not count references to the views it takes.

    The counting is atomic, and doubles the time of a kernel that runs many short loops.
    """
    return cast(Function, numba.njit(cache=True, _nrt=False, **_OPTIONS)(function))


def ordered_kernel[Function: Callable[..., Any]](fuses: bool) -> Callable[[Function], Function]:
    """A `bare_kernel` that rounds alike in a loop's vector part and in its remainder, and so in any blocks.

    It keeps the order of its sums. One that `fuses` a product with a sum must never add two products.
    """
    options = _OPTIONS | {"fastmath": {"contract"} if fuses else False}
    return cast(Callable[[Function], Function], numba.njit(cache=True, _nrt=False, **options))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel, compiled only within it. Each level of calls would have all below it optimised again."""
    return cast(Function, numba.njit(inline="always")(function))


def resident(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Zeros whose pages are mapped at once. Those of `np.zeros` are at their first use, which would stall a block."""
    return np.full(shape, 0.0)


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, where wide vector loads are a third quicker."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)


class Record:
    """What a kernel keeps between calls. A subclass's annotations give both its static type and its `dtype`.

    A field is an `int`, a `float`, an array such as `Annotated[Floats, length]`, or another record.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, *_field(kind)) for name, kind in cls.__annotations__.items()], align=True)


def _field(kind: Any) -> tuple[Any, ...]:
    if hasattr(kind, "__metadata__"):
        return get_args(kind.__origin__)[0], kind.__metadata__
    return (kind.dtype if issubclass(kind, Record) else kind,)
