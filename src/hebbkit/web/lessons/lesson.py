"""A lesson, and the controls that validate the values that a page sends."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.tracing.rational import parse_number
from hebbkit.web.scene import JsonObject, Scene

MAX_MAGNITUDE = 1e15


@dataclass(frozen=True)
class Slider:
    """A number. A typed value may lie outside [low, high], unless it is an integer's range."""

    key: str
    label: str
    default: float
    low: float
    high: float
    _: KW_ONLY
    is_integer: bool = False
    is_logarithmic: bool = False

    def parse(self, value: object) -> float:
        number = _parse_real(value)
        if not self.is_integer:
            return number
        if not (number.is_integer() and self.low <= number <= self.high):
            raise InputError(f"expected an integer from {self.low} to {self.high}, got {value}")
        return int(number)


@dataclass(frozen=True)
class Choice:
    """One of `options`. The first is the default."""

    key: str
    label: str
    options: Sequence[str]

    @property
    def default(self) -> str:
        return self.options[0]

    def parse(self, value: object) -> str:
        return validation.check_choice(value, self.key, self.options)


@dataclass(frozen=True)
class Toggle:
    key: str
    label: str
    default: bool = False

    def parse(self, value: object) -> bool:
        if not isinstance(value, bool):
            raise InputError(f"expected true or false, got {value!r}")
        return value


@dataclass(frozen=True)
class Matrix:
    """Rows of numbers, as lists or as text with a row on each line. Each preset has a value.

    Attributes:
        column_count: The required number of columns, or None for any.
        is_typed: Whether the page offers a text field for it.
    """

    key: str
    label: str
    column_count: int | None
    _: KW_ONLY
    max_rows: int = 200
    is_typed: bool = True
    default: None = None

    def parse(self, value: Any) -> FloatArray:
        if isinstance(value, str):
            lines = re.split(r"[\n;]", value.replace(",", " "))
            value = [line.split() for line in lines if line.strip()]
        if not 1 <= len(value) <= self.max_rows:
            raise InputError(f"expected 1 to {self.max_rows} rows, got {len(value)}")
        column_count = self.column_count or len(value[0])
        for number, row in enumerate(value, start=1):
            if len(row) != column_count:
                raise InputError(f"row {number} has {len(row)} numbers; expected {column_count}")
        return np.array([[_parse_real(element) for element in row] for row in value])


type Control = Slider | Choice | Toggle | Matrix


@dataclass(frozen=True)
class Settings:
    """The validated value of each control, and the preset from which the user started."""

    values: Mapping[str, Any]
    preset: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]


@dataclass(frozen=True)
class Lesson:
    """One tab of the lab.

    Attributes:
        key: The identifier in requests and in the URL's fragment.
        tab: A short name for the tab.
        paragraphs: The explanation. The last paragraph suggests an experiment.
        presets: For each preset's name, the values that replace the controls' defaults.
        run: Trains a model with the given settings, and returns what to show.
    """

    key: str
    tab: str
    title: str
    paragraphs: Sequence[str]
    controls: Sequence[Control]
    presets: Mapping[str, Mapping[str, Any]]
    run: Callable[[Settings], Scene]

    def parse_settings(self, preset_name: str | None, values: Mapping[str, object]) -> Settings:
        """Validate `values`, and take all others from the preset, by default the first.

        Raises:
            InputError: A value is invalid. `parameter` is its key.
        """
        preset_name = preset_name or next(iter(self.presets))
        preset = self.presets[validation.check_choice(preset_name, "preset", self.presets)]
        parsed = {}
        for control in self.controls:
            value = values.get(control.key, preset.get(control.key, control.default))
            try:
                parsed[control.key] = control.parse(value)
            except (TypeError, ValueError) as error:
                raise InputError(f"{control.label}: {error}", parameter=control.key) from None
        return Settings(parsed, preset)

    def encode(self) -> JsonObject:
        """Return what the page needs to build the lesson's sidebar."""
        controls = [
            vars(control) | {"type": type(control).__name__, "default": control.default}
            for control in self.controls
        ]
        fields = {name: getattr(self, name) for name in ("key", "tab", "title", "paragraphs")}
        return fields | {"controls": controls, "presets": list(self.presets.items())}


def _parse_real(value: object) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    number = float(value if is_number else parse_number(str(value)).value)  # type: ignore[arg-type]
    if not abs(number) <= MAX_MAGNITUDE:
        raise InputError(f"{value} is not between {-MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}")
    return number
