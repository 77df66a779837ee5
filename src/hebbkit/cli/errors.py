"""Format errors in the command line's terms: flags, file names and line numbers."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

lazy import pandas as pd

from hebbkit.errors import InputError
from hebbkit.io.atomic import PathLike
lazy from hebbkit.io.tables import TableError

# Library parameters whose command-line option has a different name.
OPTION_NAMES = {
    "random_state": "seed",
    "targets": "target",
    "n_taps": "taps",
    "rules": "rule",
    "decimals": "round",
}
# The flags that set a Boolean parameter to False.
NEGATIVE_FLAGS = {"header": "--no-header", "day_first": "--month-first"}


def format_error(error: Exception) -> str:
    """Return the message of an expected error, without the number of an `OSError`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def format_input_error(error: InputError, flags: Mapping[str, str]) -> str:
    """Return the message of `error`, with the flags that set the parameters that it names.

    Args:
        error: The error to format.
        flags: The flag of each option of the running command, by option name.
    """

    def get_flag(parameter: str) -> str | None:
        return flags.get(parameter) or flags.get(OPTION_NAMES.get(parameter, ""))

    def format_option(parameter: str, value: object) -> str:
        flag = get_flag(parameter) or parameter
        if value is None or isinstance(value, bool):
            return NEGATIVE_FLAGS[parameter] if value is False else flag
        return f"{flag} {shlex.quote(str(value))}"

    if isinstance(error, TableError) and error.suggestions:
        return error.describe(format_option)
    flag = get_flag(error.parameter or "")
    return f"{error} (option {flag})" if flag else str(error)


@contextmanager
def locate_errors(source: PathLike, table: pd.DataFrame | None = None) -> Iterator[None]:
    """Translate the `row` and `column` of an `InputError` into a location in a file.

    Args:
        source: The file that `table` was read from.
        table: The rows and columns that the block passes to the library, with the index that
            `read_table` gave them. Errors without a row or column then pass unchanged.
            If None, every `InputError` is prefixed with `source`.
    """
    try:
        with name_table_errors(source):
            yield
    except TableError:  # it already has its location
        raise
    except InputError as error:
        if table is None:
            message = str(error)
        elif location := _format_location(table, error.row, error.column):
            message = error.format_message(location)
        else:
            raise
        raise InputError(
            f"{_format_source(source)}: {message}", parameter=error.parameter
        ) from error


@contextmanager
def name_table_errors(source: PathLike) -> Iterator[None]:
    """Add the file `source` to a `TableError` that was raised on a data frame."""
    try:
        yield
    except TableError as error:
        error.path = error.path or _format_source(source)
        raise


def _format_source(source: PathLike) -> str:
    return "standard input" if source == "-" else str(source)


def _format_location(table: pd.DataFrame, row: int | None, column: int | str | None) -> str:
    parts = []
    if row is not None and row < len(table):
        parts.append(f"{table.index.name or 'row'} {table.index[row]}")
    if isinstance(column, str):
        parts.append(f"column {column!r}")
    elif column is not None and column < table.shape[1]:
        parts.append(f"column {table.columns[column]!r}")
    return ", ".join(parts)
