"""Compile kernels with numba, and keep the compiled code between runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from clustering_spark.core.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile on first call, with IEEE arithmetic. The kernel releases the GIL."""
    return _compile(function)


def jit_fast(function: F) -> F:
    """Like `jit`, but sums may be reordered, which lets reductions use SIMD."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def jit_tight(function: F) -> F:
    """Like `jit`, for a kernel that allocates nothing: it need not count references to arrays."""
    return _compile(function, _nrt=False)


def jit_inline(function: F) -> F:
    """Like `jit_tight`, for a helper that only kernels call."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _compile(function, cache=False, _nrt=False, forceinline=True, **no_wrappers)


def _compile(function: F, cache: bool = True, **flags: Any) -> F:
    # Left unsaid, it would be taken from whichever kernel calls this one first.
    flags.setdefault("fastmath", False)
    kernel = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    if cache:
        kernel._cache = KernelCache(function, flags)
    return cast(F, kernel)
