"""Compiled operations that raise where Python does, for use in users' functions.

Left to itself, Numba wraps integers around, and returns NaN for an argument outside a function's
domain. Floating-point operators need no check: interpreted signals are `numpy.float64`, which
follows IEEE 754 as compiled code does.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import overload

MAX_INTEGER = 2.0**63
INTEGER_CONVERSIONS = int, round, math.floor, math.ceil, math.trunc
OVERFLOWING_FUNCTIONS = math.exp, math.exp2, math.expm1, math.sinh, math.cosh, math.gamma, math.pow
RESTRICTED_DOMAIN_FUNCTIONS = (
    *(math.sqrt, math.log, math.log2, math.log10, math.log1p, math.lgamma),
    *(math.sin, math.cos, math.tan, math.asin, math.acos, math.acosh, math.atanh),
)
CHECKED_FUNCTIONS = (*INTEGER_CONVERSIONS, *OVERFLOWING_FUNCTIONS, *RESTRICTED_DOMAIN_FUNCTIONS)
OVERFLOW_MESSAGE = "an integer in a compiled rule exceeds 64 bits: use floats, or compiled=False"

compile_check = numba.njit(forceinline=True, error_model="numpy")


@functools.cache
def get_checked_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the compiled form of one of `CHECKED_FUNCTIONS`."""
    infinity_error = OverflowError if function in OVERFLOWING_FUNCTIONS else ValueError

    def convert_to_integer(*args: Any) -> Any:
        if len(args) == 1 and args[0] != args[0]:
            raise ValueError("cannot convert float NaN to integer")
        if len(args) == 1 and abs(args[0] * 1.0) >= MAX_INTEGER:
            raise OverflowError(OVERFLOW_MESSAGE)
        return function(*args)

    def evaluate(*args: Any) -> Any:
        result, operand_sum = function(*args), args[0] * 0.0 + args[-1] * 0.0
        if result != result and args[0] == args[0] and args[-1] == args[-1]:
            raise ValueError("math domain error")
        if abs(result) == math.inf and operand_sum == 0:
            raise infinity_error("math range error")
        return result

    return compile_check(convert_to_integer if function in INTEGER_CONVERSIONS else evaluate)


def _define_operand_check(estimate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], None]:
    """Return a check of two operands. `estimate` is the operation, in floating point."""
    compiled_estimate = compile_check(estimate)

    def check_operands(left: Any, right: Any) -> None:
        """A placeholder that only compiled code calls."""

    @overload(check_operands)
    def select_check(left, right):  # type: ignore[no-untyped-def]
        def check_range(left, right):  # type: ignore[no-untyped-def]
            if abs(compiled_estimate(left * 1.0, right * 1.0)) >= MAX_INTEGER:
                raise OverflowError(OVERFLOW_MESSAGE)

        is_integer = isinstance(left, types.Integer) and isinstance(right, types.Integer)
        return check_range if is_integer else lambda left, right: None

    return check_operands


_check_sum = _define_operand_check(lambda left, right: abs(left) + abs(right))
OPERAND_CHECKS = {
    operator.add: _check_sum,
    operator.sub: _check_sum,
    operator.mul: _define_operand_check(lambda left, right: left * right),
    operator.lshift: _define_operand_check(lambda left, right: left * 2.0**right),
}


@compile_check
def check_divisor(left: Any, right: Any) -> None:
    """Raise for an integer division by zero, which has no IEEE result."""
    if isinstance(left, int) and isinstance(right, int) and right == 0:
        raise ZeroDivisionError("division by zero")


OPERAND_CHECKS |= dict.fromkeys([operator.floordiv, operator.mod], check_divisor)


@compile_check
def check_assigned(is_assigned: bool) -> None:
    if not is_assigned:
        raise UnboundLocalError("a local variable is read before it is assigned")
