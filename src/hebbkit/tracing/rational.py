"""Exact numbers: parsing, recovery from floats, rounding and formatting.

A `Fraction` is exact and a `float` is an approximation, so mixed arithmetic gives a `float`.
"""

import math
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Literal

from hebbkit import validation
from hebbkit.errors import InputError

type Number = Fraction | float
type RoundingMode = Literal["half_up", "half_down", "truncate"]

MAX_NUMBER_LENGTH = 1000
MAX_DECIMAL_EXPONENT = 308
MAX_TYPED_DIGITS = 12  # a float with more significant digits is a result, not a typed decimal
MAX_RECOVERED_DENOMINATOR = 100_000
_ASCII_PUNCTUATION = str.maketrans("−–－＋．，,／⁄", "---+...//")


@dataclass(frozen=True)
class TypedNumber:
    """A number as it was typed.

    Attributes:
        resolution: Value of the last digit; 0 for an integer or a fraction, which is exact.
    """

    text: str
    value: Fraction
    resolution: Fraction


def parse_number(text: str) -> TypedNumber:
    """Parse an integer, a decimal with a point or a comma, or a fraction such as "1/3".

    Raises:
        InputError: `text` is not a number within the range of float64.
    """
    text = text.strip()
    if len(text) > MAX_NUMBER_LENGTH or "_" in text:
        raise InputError(f"{text[:40]!r} is not a number")
    parts = text.translate(_ASCII_PUNCTUATION).split("/", 1)
    try:
        decimals = [Decimal(part) for part in parts]
    except InvalidOperation:
        raise InputError(f"{text!r} is not a number") from None
    if not all(d.is_finite() and abs(d.adjusted()) < MAX_DECIMAL_EXPONENT for d in decimals):
        raise InputError(f"{text!r} is out of range")
    numerator, *denominator = decimals
    if not denominator:
        exponent = int(numerator.as_tuple().exponent)
        is_integer = exponent == 0 and "e" not in text.lower()
        resolution = Fraction(0) if is_integer else Fraction(10) ** exponent
        return TypedNumber(text, Fraction(numerator), resolution)
    if not denominator[0]:
        raise InputError(f"{text!r} divides by zero")
    if numerator.adjusted() - denominator[0].adjusted() >= MAX_DECIMAL_EXPONENT - 1:
        raise InputError(f"{text!r} is out of range")
    return TypedNumber(text, Fraction(numerator) / Fraction(denominator[0]), Fraction(0))


def is_number(text: str) -> bool:
    try:
        parse_number(text)
    except InputError:
        return False
    return True


def recover_fraction(value: float) -> Number:
    """Return the short decimal or simple fraction that `value` represents, or else `value`."""
    value = float(value)
    if not math.isfinite(value):
        return value
    decimal = Decimal(repr(value))
    if len(decimal.normalize().as_tuple().digits) <= MAX_TYPED_DIGITS:
        return Fraction(decimal)
    fraction = Fraction(value).limit_denominator(MAX_RECOVERED_DENOMINATOR)
    return fraction if math.isclose(fraction, value, rel_tol=1e-15) else value


def round_number(value: Number, decimals: int, mode: RoundingMode = "half_up") -> Fraction:
    """Round to `decimals` places. Ties go away from zero by default, as in hand calculations."""
    if isinstance(value, float) and not math.isfinite(value):
        raise OverflowError(f"cannot round {value}")
    scaled = Fraction(value) * 10**decimals
    if mode == "half_down":
        magnitude = math.ceil(abs(scaled) - Fraction(1, 2))
    else:
        magnitude = math.floor(abs(scaled) + Fraction(mode == "half_up", 2))
    return Fraction(magnitude if scaled >= 0 else -magnitude, 10**decimals)


@dataclass(frozen=True)
class NumberFormat:
    """How numbers are displayed.

    Attributes:
        digits: Significant digits of an approximate value. Integer digits are kept below 1e6.
        decimals: Decimal places of a rounded calculation, whose values are shown in full. If
            None, an exact value is shown as a fraction.
    """

    digits: int = 4
    decimals: int | None = None

    def __post_init__(self) -> None:
        validation.check_integer(self.digits, "digits", max_value=17)

    def format_number(self, value: Number) -> str:
        if isinstance(value, Fraction):
            if self.decimals is None or value.denominator == 1:
                return str(value)
            if (scaled := value * 10**self.decimals).denominator == 1:
                return f"{Decimal(f'{scaled}e-{self.decimals}'):f}".rstrip("0")
        value = float(value)
        integer_digits = len(f"{abs(value):.0f}") if abs(value) < 1e6 else 0
        return f"{value:z.{max(self.digits, integer_digits)}g}"

    def format_operand(self, value: Number) -> str:
        """Format `value`, in parentheses if it has a sign, a fraction bar or an exponent."""
        text = self.format_number(value)
        return text if text.replace(".", "").isdigit() else f"({text})"
