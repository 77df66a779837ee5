"""Exceptions. They carry their context in fields, so that no caller parses a message."""


class InputError(ValueError):
    """An argument, a value in the data or a file is invalid.

    Attributes:
        reason: What is wrong, without the location.
        parameter: Name of the argument that is invalid, or that the caller must set.
        row: Index of the offending row, from 0.
        column: Index of the offending column, from 0, or its name.
        advice: How to correct the input.
    """

    def __init__(
        self,
        reason: str,
        *,
        parameter: str | None = None,
        row: int | None = None,
        column: int | str | None = None,
        advice: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason, self.advice = reason, advice
        self.parameter, self.row, self.column = parameter, row, column

    def __str__(self) -> str:
        coordinates = {"row": self.row, "column": self.column}
        location = ", ".join(
            f"{axis} {index!r}" if isinstance(index, str) else f"{axis} {index}"
            for axis, index in coordinates.items()
            if index is not None
        )
        has_index = self.row is not None or not isinstance(self.column, str | None)
        return self.format_message(f"{location} (counting from 0)" if has_index else location)

    def format_message(self, location: str = "") -> str:
        """Return the message with `location` in an interface's own terms, such as "line 4"."""
        message = f"{self.reason} at {location}" if location else self.reason
        return f"{message}: {self.advice}" if self.advice else message


class DivergenceError(InputError, ArithmeticError):
    """The weights grew without bound. The model is as it was before the call."""


class RuleError(InputError, TypeError):
    """The function of a rule or an activation cannot run."""
