"""Compiles kernels on first use. Numba is imported only then.

A kernel is a plain function with scalar loops that allocates nothing. The functions that it calls
are compiled with it. Compiled code checks no bounds, so callers validate shapes first.
"""

import os
from collections.abc import Callable, Hashable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np

from hebbkit.jit.user_function import UserFunction
lazy from hebbkit.jit import backend
lazy from hebbkit.jit.specializer import Specialization, specialize

# A job of this many inner-loop iterations ends sooner interpreted than Numba loads. The choice
# depends on the job alone, never on what is loaded, so that a seed always gives the same bits.
JIT_THRESHOLD_OPERATIONS = 30_000

type Function = Callable[..., Any]


class CompiledFunction:
    """A kernel that compiles, or loads from the cache, once for each set of argument types."""

    def __init__(self, function: FunctionType, spec: Hashable, strided: tuple[str, ...]) -> None:
        self._function, self._spec, self._strided = function, spec, strided
        self._specialization: Specialization | None = None
        self._entry_points: dict[Hashable, Function] = {}

    def __call__(self, *args: object) -> Any:
        if self._is_interpreted():
            return self._get_interpreted()(*args)
        entry_point, _, flat_args = self._resolve(args)
        return entry_point(*flat_args)

    def get_binder(self, *examples: object, free_count: int = 0) -> Callable[..., Function]:
        """Return a function that applies arguments like `examples` to the kernel, unchecked.

        Its result takes the kernel's last `free_count` arguments, which are integers.
        """
        if self._is_interpreted():
            return partial(partial, self._get_interpreted())
        placeholders = (0,) * free_count
        entry_point, specialization, flat_args = self._resolve(examples + placeholders)
        flatten, bound_count = specialization.flatten, len(flat_args) - free_count
        return lambda *args: partial(entry_point, *flatten(*args, *placeholders)[:bound_count])

    def get_entry_point(self, *examples: object) -> Function:
        """Return the kernel for arguments like `examples`. It checks nothing, not even types."""
        if self._is_interpreted():
            return self._get_interpreted()
        entry_point, specialization, _ = self._resolve(examples)
        if (
            len(examples)
            == len(specialization.paths)
            == sum(map(str.isidentifier, specialization.paths))
        ):
            return entry_point
        return lambda *args: entry_point(*specialization.flatten(*args))

    def _is_interpreted(self) -> bool:
        return not self._entry_points and (
            os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
            or (self._calls_user_function() and not backend.can_compile_user_functions())
        )

    def _calls_user_function(self) -> bool:
        fields = self._spec if isinstance(self._spec, tuple) else ()
        return any(isinstance(field, UserFunction) for field in fields)

    def _get_interpreted(self) -> Function:
        function = self._function if self._spec is None else partial(self._function, self._spec)
        return np.errstate(all="ignore")(function)

    def _resolve(self, args: tuple) -> tuple[Function, Specialization, tuple]:
        if self._specialization is None:
            self._specialization = specialize(self._function, self._spec, args)
        specialization = self._specialization
        flat_args = specialization.flatten(*args)
        key = _get_type_key(flat_args)
        if key not in self._entry_points:
            self._entry_points[key] = backend.build_entry_point(
                specialization, flat_args, self._strided, assume_no_alias=self._spec is not None
            )
        return self._entry_points[key], specialization, flat_args


@cache
def compile_kernel(
    function: Any, spec: Hashable = None, strided: tuple[str, ...] = ()
) -> CompiledFunction:
    """Return the compiled form of a kernel.

    Args:
        function: The kernel.
        spec: A named tuple of compile-time constants for its first parameter, which calls then
            omit. In such a kernel, no array may overlap another one that is written.
        strided: Arguments, such as "chunk.table", that are compiled once for any strides.
    """
    return CompiledFunction(function, spec, strided)


def select_implementation(function: Function, operation_count: float) -> Function:
    """Return `function` itself for a tiny job, and its compiled form otherwise."""
    return function if operation_count <= JIT_THRESHOLD_OPERATIONS else compile_kernel(function)


def _get_type_key(values: tuple) -> tuple:
    key: list[object] = []
    for value in values:
        if isinstance(value, np.ndarray):
            key += value.dtype, value.ndim, value.flags.c_contiguous
        else:
            key.append(_get_type_key(value) if isinstance(value, tuple) else type(value))
    return tuple(key)
