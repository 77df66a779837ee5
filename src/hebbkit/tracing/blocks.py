"""The parts of a document. Formulas and numbers are Unicode text, such as "Δw = η·r·x"."""

from collections.abc import Sequence
from dataclasses import dataclass

type Cell = str | tuple[str, ...]  # a number, or the elements of a vector

ELLIPSIS = "..."


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Equation:
    """A chain of equal expressions, typically a symbol, a formula, its substitution and a value.

    Attributes:
        quantity: Name of the computed quantity, such as "net" or "change".
        unit: Index of the unit that it belongs to, or None.
    """

    terms: tuple[str, ...]
    quantity: str = ""
    unit: int | None = None

    def __str__(self) -> str:
        return " = ".join(self.terms)


@dataclass(frozen=True)
class Matrix:
    """A matrix of formatted numbers, and the expression that it equals."""

    expression: str
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Table:
    """A table of numbers and vectors.

    Attributes:
        section_starts: Indices of the rows that begin a new section, such as an epoch.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    section_starts: frozenset[int] = frozenset()

    def format_rows(self) -> list[list[str]]:
        """Return the rows with each cell as one string."""
        return [list(map(format_cell, row)) for row in self.rows]


type Block = Heading | Paragraph | Equation | Matrix | Table


def format_cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"({', '.join(cell)})"
